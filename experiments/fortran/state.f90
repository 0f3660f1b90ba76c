!> All that one step hands to the next, and so all that a restart file has to hold.
module state
  use, intrinsic :: iso_fortran_env, only: int64
  use parallel, only: halo, first, last
  use settings, only: wp, ncells, nlev, seed, amplitude
  implicit none
  private
  public :: u, t, q, nfields, step, fields, old_tendency, rain, start_state

  !> Wind (m/s), temperature (K) and specific humidity (kg/kg).
  integer, parameter :: u = 1, t = 2, q = 3, nfields = 3

  integer :: step = 0
  real(wp), allocatable :: fields(:, :, :) !< (cell, level, field); level 1 is the lowest
  real(wp), allocatable :: old_tendency(:, :, :) !< of the step before
  real(wp), allocatable :: rain(:) !< kg/m2 since the start

contains

  subroutine start_state()
    real(wp), parameter :: pi = acos(-1.0_wp)
    real(wp) :: lon, noise(ncells, nlev, nfields)
    integer :: i, k

    allocate (fields(first - halo:last + halo, nlev, nfields), source=0.0_wp)
    allocate (old_tendency(first:last, nlev, nfields), rain(first:last), source=0.0_wp)
    noise = uniform_noise()
    do k = 1, nlev
      do i = first, last
        lon = 2*pi*i/ncells
        fields(i, k, u) = 3 + 4*sin(19*lon + k) + 2*cos(7*lon)
        fields(i, k, t) = 305 - 8*k + 3*sin(5*lon)
        fields(i, k, q) = 0.025_wp*0.6_wp**k*(1 + 0.2_wp*cos(3*lon))
        fields(i, k, :) = fields(i, k, :)*(1 + amplitude*noise(i, k, :))
      end do
    end do
  end subroutine start_state

  !> Between -1 and 1, from Lehmer's generator. Every rank draws it for the whole ring, so that it
  !> does not depend on their number; RANDOM_NUMBER would depend on the compiler.
  function uniform_noise() result(noise)
    integer(int64), parameter :: modulus = 2147483647_int64
    real(wp) :: noise(ncells, nlev, nfields), draws(ncells*nlev*nfields)
    integer(int64) :: x
    integer :: n

    x = modulo(int(seed, int64), modulus - 1) + 1
    do n = 1, size(draws)
      x = modulo(48271*x, modulus)
      draws(n) = 2*real(x, wp)/modulus - 1
    end do
    noise = reshape(draws, shape(noise))
  end function uniform_noise

end module state

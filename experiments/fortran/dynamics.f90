!> On each level, the wind of Lorenz's 1996 model carries heat and moisture around the ring.
module dynamics
  use settings, only: wp, nlev, dx
  use state, only: u, t, q, nfields, fields
  implicit none
  private
  public :: dynamics_tendency

  real(wp), parameter :: forcing = 8.0_wp !< m/s; strong enough for chaos
  real(wp), parameter :: drag_time = 5*86400.0_wp !< s
  real(wp), parameter :: expansion = 0.5_wp !< m2/s2/K: warm air pushes towards cold

contains

  !> For the block of cells i0..i1.
  subroutine dynamics_tendency(i0, i1, tendency)
    integer, intent(in) :: i0, i1
    real(wp), intent(out) :: tendency(i0:i1, nlev, nfields)
    real(wp) :: wind
    integer :: i, k

    do k = 1, nlev
      do i = i0, i1
        wind = fields(i, k, u)
        ! du/dt = u(i-1) (u(i+1) - u(i-2)) / dx + (F - u) / tau - c dT/dx
        tendency(i, k, u) = fields(i - 1, k, u)*(fields(i + 1, k, u) - fields(i - 2, k, u))/dx &
                            + (forcing - wind)/drag_time &
                            - expansion*(fields(i + 1, k, t) - fields(i - 1, k, t))/(2*dx)
        ! Upwind advection.
        tendency(i, k, t:q) = (max(wind, 0.0_wp)*(fields(i - 1, k, t:q) - fields(i, k, t:q)) &
                               - min(wind, 0.0_wp)*(fields(i + 1, k, t:q) - fields(i, k, t:q)))/dx
      end do
    end do
  end subroutine dynamics_tendency

end module dynamics

!> The grid and the namelists.
module settings
  use, intrinsic :: iso_fortran_env, only: wp => real64
  implicit none

  integer, parameter :: ncells = 97, nlev = 6
  real(wp), parameter :: dx = 412.0e3_wp !< m; the cells close a ring around the equator

  real(wp), protected :: dt = 3600.0_wp, amplitude = 0.0_wp
  integer, protected :: nsteps = 0, output_every = 1, restart_step = 0, nproma = 16, seed = 0
  character(len=256), protected :: restart_from = ''

contains

  subroutine read_settings(path)
    character(len=*), intent(in) :: path
    integer :: unit
    namelist /run/ dt, nsteps, output_every, restart_step, restart_from
    namelist /layout/ nproma
    namelist /perturbation/ seed, amplitude

    open (newunit=unit, file=path, status='old', action='read')
    read (unit, nml=run)
    rewind (unit)
    read (unit, nml=layout)
    rewind (unit)
    read (unit, nml=perturbation)
    close (unit)
    ! A plain STOP would exit with 0, and look like success.
    if (nproma < 1 .or. output_every < 1) error stop 'nproma and output_every must be at least 1'
  end subroutine read_settings

end module settings

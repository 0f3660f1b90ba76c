!> The log, model.log. Like most logs it holds a date, a host, a compiler's name and timers, which
!> differ from run to run, beside a diagnostic that does not.
module journal
  use, intrinsic :: iso_fortran_env, only: compiler_options, compiler_version
  use mpi_f08
  use parallel, only: is_root, gathered
  use settings, only: wp, ncells
  use state, only: step, rain
  implicit none
  private
  public :: open_journal, note_step, close_journal, time_stamp

  integer :: unit
  real(wp) :: start

contains

  subroutine open_journal()
    character(len=MPI_MAX_PROCESSOR_NAME) :: host
    integer :: length

    start = MPI_Wtime()
    if (.not. is_root) return
    call MPI_Get_processor_name(host, length)
    open (newunit=unit, file='model.log', action='write', status='replace')
    write (unit, '(4a)') 'Started at ', time_stamp(), ' on ', host(:length)
    write (unit, '(4a)') 'Built by ', compiler_version(), ' with ', compiler_options()
  end subroutine open_journal

  subroutine note_step()
    real(wp) :: mean_rain

    mean_rain = sum(gathered(rain))/ncells
    if (is_root) write (unit, '(a, i0, a, es23.16, a, f10.6, a)') &
      'Step ', step, ': the mean rain is ', mean_rain, ' after ', MPI_Wtime() - start, ' s'
  end subroutine note_step

  subroutine close_journal()
    if (.not. is_root) return
    write (unit, '(3a, f10.3, a)') 'Ended at ', time_stamp(), ' after ', MPI_Wtime() - start, ' s'
    close (unit)
  end subroutine close_journal

  character(len=23) function time_stamp()
    integer :: now(8)

    call date_and_time(values=now)
    write (time_stamp, '(i4, 2("-", i2.2), " ", i2.2, 2(":", i2.2), ".", i3.3)') now(1:3), now(5:8)
  end function time_stamp

end module journal

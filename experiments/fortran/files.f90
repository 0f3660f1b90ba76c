!> NetCDF output and restart files. Every rank calls these, and the first one writes.
module files
  use netcdf
  use journal, only: time_stamp
  use parallel, only: first, last, is_root, gathered
  use settings, only: wp, ncells, nlev, dt
  use state, only: nfields, step, fields, old_tendency, rain
  implicit none
  private
  public :: write_output, write_restart, read_restart

  character(len=*), parameter :: names(nfields) = ['u', 't', 'q']
  character(len=*), parameter :: units(nfields) = ['m s-1  ', 'K      ', 'kg kg-1']

contains

  !> One file for each output time.
  subroutine write_output()
    character(len=32) :: path

    write (path, '(a, i6.6, a)') 'output_', step, '.nc'
    call write_file(trim(path), for_restart=.false.)
  end subroutine write_output

  subroutine write_restart()
    call write_file('restart.nc', for_restart=.true.)
  end subroutine write_restart

  subroutine write_file(path, for_restart)
    character(len=*), intent(in) :: path
    logical, intent(in) :: for_restart
    integer :: file, cell, level, time, n

    if (is_root) then
      call check(nf90_create(path, nf90_netcdf4, file))
      call check(nf90_def_dim(file, 'ncells', ncells, cell))
      call check(nf90_def_dim(file, 'lev', nlev, level))
      call check(nf90_def_dim(file, 'time', nf90_unlimited, time))
      call check(nf90_put_att(file, nf90_global, 'step', step))
      call check(nf90_put_att(file, nf90_global, 'history', 'written at '//time_stamp()))
    end if
    call put('time', 'hours since 2000-01-01', [time], [1], [step*dt/3600])
    call put('rain', 'kg m-2', [cell, time], [ncells, 1], gathered(rain))
    do n = 1, nfields
      call put_levels(names(n), trim(units(n)), fields(first:last, :, n))
      if (for_restart) call put_levels(names(n)//'_tendency', trim(units(n))//' s-1', old_tendency(:, :, n))
    end do
    if (is_root) call check(nf90_close(file))

  contains

    subroutine put_levels(name, unit, own)
      character(len=*), intent(in) :: name, unit
      real(wp), intent(in) :: own(:, :)
      integer :: k

      call put(name, unit, [cell, level, time], [ncells, nlev, 1], [(gathered(own(:, k)), k=1, nlev)])
    end subroutine put_levels

    subroutine put(name, unit, dimensions, lengths, values)
      character(len=*), intent(in) :: name, unit
      integer, intent(in) :: dimensions(:), lengths(:)
      real(wp), intent(in) :: values(:)
      integer :: variable

      if (.not. is_root) return
      call check(nf90_def_var(file, name, nf90_double, dimensions, variable))
      call check(nf90_put_att(file, variable, 'units', unit))
      call check(nf90_put_var(file, variable, values, count=lengths))
    end subroutine put

  end subroutine write_file

  subroutine read_restart(path)
    character(len=*), intent(in) :: path
    integer :: file, n

    call check(nf90_open(path, nf90_nowrite, file))
    call check(nf90_get_att(file, nf90_global, 'step', step))
    call check(nf90_get_var(file, id('rain'), rain, start=[first, 1]))
    do n = 1, nfields
      call check(nf90_get_var(file, id(names(n)), fields(first:last, :, n), start=[first, 1, 1]))
      call check(nf90_get_var(file, id(names(n)//'_tendency'), old_tendency(:, :, n), start=[first, 1, 1]))
    end do
    call check(nf90_close(file))

  contains

    integer function id(name) result(variable)
      character(len=*), intent(in) :: name

      call check(nf90_inq_varid(file, name, variable))
    end function id

  end subroutine read_restart

  subroutine check(status)
    integer, intent(in) :: status

    if (status /= nf90_noerr) error stop trim(nf90_strerror(status))
  end subroutine check

end module files

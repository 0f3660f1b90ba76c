!> Moist weather on a ring of columns, built as large models are: MPI ranks, and within each,
!> OpenMP threads over blocks of nproma cells. It reads model.nml.
program main
  use dynamics, only: dynamics_tendency
  use files, only: write_output, write_restart, read_restart
  use journal, only: open_journal, note_step, close_journal
  use parallel, only: first, last, start_parallel, end_parallel, exchange_halo
  use physics, only: apply_physics
  use settings
  use state, only: nfields, step, fields, old_tendency, start_state
  implicit none

  call start_parallel()
  call open_journal()
  call read_settings('model.nml')
  call start_state()
  if (restart_from /= '') call read_restart(trim(restart_from))
  call write_output()
  do while (step < nsteps)
    call advance()
    step = step + 1
    if (mod(step, output_every) == 0) then
      call write_output()
      call note_step()
    end if
    if (step == restart_step) call write_restart()
  end do
  call close_journal()
  call end_parallel()

contains

  !> A second-order Adams-Bashforth step for the dynamics, and then the physics.
  subroutine advance()
    real(wp) :: tendency(first:last, nlev, nfields)
    integer :: i0, i1

    call exchange_halo(fields)
    !$omp parallel private(i1)
    !$omp do
    do i0 = first, last, nproma
      i1 = min(i0 + nproma - 1, last)
      call dynamics_tendency(i0, i1, tendency(i0:i1, :, :))
    end do
    ! The threads wait for each other here, since a block's tendency reads its neighbours.
    !$omp do
    do i0 = first, last, nproma
      i1 = min(i0 + nproma - 1, last)
      if (step == 0) old_tendency(i0:i1, :, :) = tendency(i0:i1, :, :)
      fields(i0:i1, :, :) = fields(i0:i1, :, :) &
                            + dt*(1.5_wp*tendency(i0:i1, :, :) - 0.5_wp*old_tendency(i0:i1, :, :))
      old_tendency(i0:i1, :, :) = tendency(i0:i1, :, :)
      call apply_physics(i0, i1)
    end do
    !$omp end parallel
  end subroutine advance

end program main

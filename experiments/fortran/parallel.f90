!> Each MPI rank owns the cells first..last of the ring, and sees a halo on either side.
module parallel
  use mpi_f08
  use settings, only: wp, ncells
  implicit none
  private
  public :: halo, first, last, is_root, start_parallel, end_parallel, exchange_halo, gathered

  integer, parameter :: halo = 2
  integer, protected :: first, last
  logical, protected :: is_root
  integer :: west, east
  integer, allocatable :: counts(:), offsets(:)

contains

  subroutine start_parallel()
    integer :: provided, rank, ranks, r

    call MPI_Init_thread(MPI_THREAD_FUNNELED, provided)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    if (ranks*halo > ncells) error stop 'too many ranks for this grid'
    offsets = [(r*ncells/ranks, r=0, ranks - 1)]
    counts = [offsets(2:), ncells] - offsets
    first = offsets(rank + 1) + 1
    last = offsets(rank + 1) + counts(rank + 1)
    west = modulo(rank - 1, ranks)
    east = modulo(rank + 1, ranks)
    is_root = rank == 0
  end subroutine start_parallel

  subroutine end_parallel()
    call MPI_Finalize()
  end subroutine end_parallel

  subroutine exchange_halo(fields)
    real(wp), intent(inout) :: fields(first - halo:, :, :)

    fields(:first - 1, :, :) = shifted(fields(last - halo + 1:last, :, :), to=east, from=west)
    fields(last + 1:, :, :) = shifted(fields(first:first + halo - 1, :, :), to=west, from=east)
  end subroutine exchange_halo

  function shifted(edge, to, from) result(received)
    real(wp), intent(in) :: edge(:, :, :)
    integer, intent(in) :: to, from
    real(wp) :: received(size(edge, 1), size(edge, 2), size(edge, 3))

    received = edge
    call MPI_Sendrecv_replace(received, size(received), MPI_REAL8, to, 0, from, 0, &
                              MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  end function shifted

  !> The whole ring, from every rank's own cells.
  function gathered(own) result(whole)
    real(wp), intent(in) :: own(last - first + 1)
    real(wp) :: whole(ncells)

    call MPI_Allgatherv(own, size(own), MPI_REAL8, whole, counts, offsets, MPI_REAL8, MPI_COMM_WORLD)
  end function gathered

end module parallel

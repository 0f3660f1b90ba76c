!> What happens within a column: radiation, evaporation, mixing and rain.
module physics
  use settings, only: wp, nlev, dt
  use state, only: u, t, q, fields, rain
  implicit none
  private
  public :: apply_physics

#ifdef SINGLE_LITERAL
  ! The planted bug: without _wp, the constant is rounded to single precision.
  real(wp), parameter :: heat_capacity = 1004.64
#else
  real(wp), parameter :: heat_capacity = 1004.64_wp !< J/kg/K
#endif
  real(wp), parameter :: latent_heat = 2.501e6_wp !< J/kg
  real(wp), parameter :: layer_mass = 1200.0_wp !< kg/m2
  real(wp), parameter :: sea_temperature = 301.0_wp !< K
  real(wp), parameter :: exchange = 1.5e-6_wp !< 1/m: evaporation grows with the wind
  real(wp), parameter :: cooling_time = 10*86400.0_wp, mixing_time = 4*86400.0_wp !< s
  real(wp), parameter :: rain_time = 12*3600.0_wp !< s

contains

  !> For the block of cells i0..i1.
  subroutine apply_physics(i0, i1)
    integer, intent(in) :: i0, i1
    real(wp) :: mixed(i0:i1), condensed(i0:i1)
    integer :: k

    associate (wind => fields(i0:i1, :, u), temp => fields(i0:i1, :, t), vapour => fields(i0:i1, :, q))
      vapour(:, 1) = vapour(:, 1) + dt*exchange*abs(wind(:, 1))*(saturation(sea_temperature) - vapour(:, 1))
      do k = 1, nlev
        if (k < nlev) then
          mixed = dt/mixing_time*(vapour(:, k) - vapour(:, k + 1))
          vapour(:, k) = vapour(:, k) - mixed
          vapour(:, k + 1) = vapour(:, k + 1) + mixed
        end if
        condensed = dt/rain_time*max(vapour(:, k) - saturation(temp(:, k)), 0.0_wp)
        vapour(:, k) = vapour(:, k) - condensed
        temp(:, k) = temp(:, k) + latent_heat/heat_capacity*condensed &
                     + dt/cooling_time*(303 - 9*k - temp(:, k))
        rain(i0:i1) = rain(i0:i1) + layer_mass*condensed
      end do
    end associate
  end subroutine apply_physics

  !> In kg/kg. It grows by about 6% for each kelvin.
  elemental real(wp) function saturation(temperature)
    real(wp), intent(in) :: temperature

    saturation = 0.022_wp*exp(0.06_wp*(temperature - 300))
  end function saturation

end module physics

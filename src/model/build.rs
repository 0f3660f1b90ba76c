//! The ways in which one build of a model differs from another: rounding, and bugs.

use clap::ValueEnum;

use super::real::Real;

/// What a compiler or a library may do to a correct program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Variant {
    /// The trusted build
    Reference,
    /// Multiplications and additions are fused
    Fma,
    /// Sums and products are grouped differently
    Reassociate,
    /// Divisions become multiplications by a reciprocal
    Reciprocal,
    /// Differences are divided by the grid spacing, not multiplied by its stored inverse
    Divide,
    /// Zonal sums are taken in four lanes, as vector code does
    VectorSum,
    /// exp comes from another mathematical library
    OtherExp,
    /// fma, reassociate, reciprocal, vector-sum and other-exp together
    FastMath,
}

/// Mistakes of the kinds that ports and rewrites of real models bring in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Bug {
    /// No bug
    None,
    /// The kinetic energy takes v from the eastern neighbour, not the northern one
    WrongNeighbour,
    /// The halo update leaves out the four corners
    HaloCorners,
    /// The physics loop stops one row short
    LastRow,
    /// Surface drag acts on the upper layer
    DragLayer,
    /// Diffusion uses dx in both directions
    DxForDy,
    /// The first Runge-Kutta stage takes half a step, not a third
    StageWeight,
    /// Radiation is called one step late
    RadiationLate,
    /// Evaporation sees the moisture after the rain, not before
    UpdateOrder,
    /// The rain rate keeps its old value where rain has stopped
    StaleRain,
    /// The rain rate is written one cell to the east
    ShiftedRain,
    /// The trace gas is written from north to south
    FlippedGas,
    /// The trace gas's half-life is used as its e-folding time
    HalfLife,
    /// Convection lifts trace gas without taking it from the lower layer
    GasLeak,
    /// 1 / 1000 in integers: no moisture reaches the upper layer
    IntegerDivision,
    /// Gravity is 9.81, not 9.80665
    RoundedGravity,
    /// The Bernoulli function passes through a single-precision variable
    SingleTemporary,
    /// Rain is accumulated in a single-precision variable
    SingleAccumulator,
    /// Gravity is a single-precision literal
    SingleLiteral,
    /// Pi is 3.141592654 in the Coriolis parameter
    ShortPi,
    /// Accumulated rain is left out of the restart file
    RestartRain,
    /// The global mean is summed per thread, so it depends on their number
    ThreadSum,
    /// The physics skips the cells after a row's last full block
    RemainderLoop,
    /// The device's halo is not updated after the physics
    MissingHalo,
    /// The device computes saturation with expf
    SingleIntrinsic,
    /// Radiation reads a host copy that is refreshed only for output
    StaleHostCopy,
}

/// What it takes to tell a variant or a bug from the reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detection {
    /// Only rounds differently, and should pass a tolerance check.
    Sound,
    /// Changes the answer of any run, and should fail one.
    Bug,
    /// Shows only under a restart, or another number of threads or block length.
    IdentityBug,
    /// Lives in the CUDA port.
    PortBug,
}

impl Detection {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sound => "sound",
            Self::Bug => "bug",
            Self::IdentityBug => "identity-bug",
            Self::PortBug => "port-bug",
        }
    }
}

impl Bug {
    pub(super) fn kind(self) -> Detection {
        match self {
            Self::None => Detection::Sound,
            Self::RestartRain | Self::ThreadSum | Self::RemainderLoop => Detection::IdentityBug,
            Self::MissingHalo | Self::SingleIntrinsic | Self::StaleHostCopy => Detection::PortBug,
            _ => Detection::Bug,
        }
    }
}

/// The kind, name and description of every sound variant and planted bug.
pub fn catalogue() -> Vec<(Detection, String, String)> {
    let variants = Variant::value_variants().iter().filter(|&&it| it != Variant::Reference);
    let bugs = Bug::value_variants().iter().filter(|&&it| it != Bug::None);
    (variants.map(|variant| (Detection::Sound, variant.to_possible_value())))
        .chain(bugs.map(|bug| (bug.kind(), bug.to_possible_value())))
        .filter_map(|(kind, value)| {
            let value = value?;
            Some((kind, value.get_name().to_owned(), value.get_help()?.to_string()))
        })
        .collect()
}

/// Stands for an executable: how it rounds, and what is wrong with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Build {
    pub variant: Variant,
    pub bug: Bug,
}

impl Build {
    pub(super) const REFERENCE: Self = Self { variant: Variant::Reference, bug: Bug::None };

    #[inline(always)]
    pub(super) fn rounds(self, like: Variant) -> bool {
        self.variant == like || (self.variant == Variant::FastMath && like != Variant::Divide)
    }

    /// `a × b + c`.
    #[inline(always)]
    pub(super) fn multiply_add<T: Real>(self, a: T, b: T, c: T) -> T {
        if self.rounds(Variant::Fma) { a.fused(b, c) } else { a * b + c }
    }

    #[inline(always)]
    pub(super) fn has(self, bug: Bug) -> bool {
        self.bug == bug
    }

    /// `wrong` in a build with `bug`, and otherwise `right`.
    #[inline(always)]
    pub(super) fn plant<T>(self, bug: Bug, wrong: T, right: T) -> T {
        if self.has(bug) { wrong } else { right }
    }
}

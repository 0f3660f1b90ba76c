//! The ensemble consistency test, for runs so long that the members have drifted far apart.
//!
//! Each run is reduced to one global mean per variable (`run`). The members' means are vetted and
//! sorted into those that vary freely and those that are constant or follow from others
//! (`ensemble`). The free ones are standardised and turned into principal components
//! (`components`), on which three candidates are scored together (`triples`). Unless they are
//! given, the parameters come from members that are held out in turn (`calibration`). `outliers`
//! adds what the components cannot see.
//!
//! The test is that of NCAR's PyCECT; docs/ect.md says where this one is stricter.

mod calibration;
mod components;
mod ensemble;
mod judge;
mod outliers;
mod run;
mod side;
mod triples;
mod verdict;

pub use calibration::{FALSE_ALARM_GOAL, GivenParameters};
pub use ensemble::MemberMeans;
pub use run::{Averaging, Mean, RunMeans};
pub use side::{SideOutput, with_means};
pub use triples::{COMPONENTS_TO_FAIL, FAILING_SHARE};
pub use verdict::{Breach, Component, EctVerdict, Suspect};

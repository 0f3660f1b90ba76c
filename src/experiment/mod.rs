//! Experiment files.
//!
//! An [`Experiment`] is a validated TOML file, with those that it extends, on one platform. A
//! [`Variant`] of it is `[model]` with the [`Settings`] of the platform, a build and a mode laid
//! over it, and perhaps a member's seed. A [`Resolver`] turns a variant into a [`Recipe`]: the
//! command, environment and files of one run, with the [`Fingerprint`] of their content.

pub mod acceptance;
mod command;
mod comparison;
mod definition;
mod digests;
mod document;
mod edits;
mod fingerprint;
mod hashed;
mod inputs;
mod load;
mod loaded;
mod modes;
mod overrides;
mod platform;
mod precision;
mod programs;
mod recipe;
mod relocation;
mod resolver;
mod shell;
mod single;
mod suggestion;
mod template;
mod texts;
mod timers;
mod validate;
mod value;
mod variant;

pub use comparison::Comparison;
pub use definition::{
    Definition, EnsembleSettings, Executor, Finished, MOST_MEMBERS, Noise, Resources, Settings,
};
pub use digests::{Stamp, digest_of};
pub use fingerprint::Fingerprint;
pub use inputs::Staged;
pub use loaded::Experiment;
pub use modes::Mode;
pub use platform::{UnknownPlatform, is_meant, is_platform_name};
pub use precision::{LEAST_SINGLE_NOISE, Precision, SINGLE_NOISE};
pub use programs::{find_program, is_executable, misplaced};
pub use recipe::{LogWatch, Recipe};
pub use relocation::NamedPath;
pub use resolver::Resolver;
pub use shell::quote;
pub use template::absolute_path;
pub use timers::TimerSettings;
pub use value::{Commands, Input, Names, Span, Value};
pub use variant::Variant;

//! The result of a consistency test, as plain data.

use serde::Serialize;

/// Whether a build's runs could be members of the ensemble.
#[derive(Clone, Debug, Serialize)]
pub struct EctVerdict {
    pub passed: bool,
    pub members: usize,
    pub candidates: usize,
    /// Of the candidates that are complete.
    pub triples: usize,
    pub triples_passed: usize,
    /// How many components were scored, and their share of the members' variance.
    pub components: usize,
    pub explained: f64,
    /// A score beyond this many standard deviations is out.
    pub sigma: f64,
    /// How often members that were held out fail with these parameters.
    pub false_alarm_rate: f64,
    /// Those that are out in at least half of the candidates.
    pub components_out: Vec<Component>,
    /// If the triples fail: the variables behind it, largest share first.
    pub suspects: Vec<Suspect>,
    /// What is wrong whatever the components say. Each fails the candidates.
    pub breaches: Vec<Breach>,
    /// The variables that the components are made of.
    pub variables: Vec<String>,
    /// Those that are held to the members' range instead.
    pub constant: Vec<String>,
    /// Those that are held to the members' linear relation with the others instead.
    pub dependent: Vec<String>,
    /// What only candidates have, or was not read. It fails nothing.
    pub unchecked: Vec<String>,
    /// Each waiver's variables, with its reason.
    pub waived: Vec<String>,
    pub notes: Vec<String>,
}

/// A principal component in which runs lie outside the ensemble.
#[derive(Clone, Debug, Serialize)]
pub struct Component {
    /// From 1, as in PyCECT.
    pub number: usize,
    /// In how many candidates it is out.
    pub runs: usize,
}

/// A variable that may be behind a failure.
#[derive(Clone, Debug, Serialize)]
pub struct Suspect {
    pub variable: String,
    /// Its part in the squares of the scores that are out. All shares add up to 1, and one is
    /// negative where a variable pulls the other way.
    pub share: f64,
    /// The candidates' mean less the members', in the members' standard deviations.
    pub shift: f64,
}

/// A fault of one run that fails it whatever its scores.
#[derive(Clone, Debug, Serialize)]
pub struct Breach {
    pub run: String,
    pub variable: String,
    /// What is wrong, to follow the variable's name.
    pub detail: String,
}

impl Breach {
    pub fn new(run: &str, variable: &str, detail: String) -> Self {
        Self { run: run.to_owned(), variable: variable.to_owned(), detail }
    }
}

//! The commands and their flags. A flag's names are also its keys in the configuration.

use clap::{Arg, ArgAction, ArgMatches};
use serde_json::{Map, Value};

pub struct Subcommand {
    pub name: &'static str,
    about: &'static str,
    example: &'static str,
    pub flags: &'static [Flag],
}

pub struct Flag {
    /// Today's spelling, then older ones.
    pub names: &'static [&'static str],
    kind: FlagKind,
    pub default: Option<&'static str>,
    help: &'static str,
}

enum FlagKind {
    Value,
    /// With the flags that turn it off.
    Switch(&'static [&'static str]),
    /// Two values, as often as needed.
    Pairs,
}

const fn value(names: &'static [&'static str], help: &'static str) -> Flag {
    Flag { names, kind: FlagKind::Value, default: None, help }
}

const fn preset(names: &'static [&'static str], default: &'static str, help: &'static str) -> Flag {
    Flag { default: Some(default), ..value(names, help) }
}

const fn switch(
    names: &'static [&'static str],
    off: &'static [&'static str],
    help: &'static str,
) -> Flag {
    Flag { kind: FlagKind::Switch(off), ..preset(names, "false", help) }
}

const UNUSED: &str = "Accepted, with no effect";
const IDS: Flag = preset(&["member-ids", "member_ids"], "1,2,3,4,5,6,7,8,9,10", "The members");
const NUM: Flag = value(&["member-num"], "A list of members, or one number N for 1 to N");
const TYPE: Flag = preset(&["member-type"], "", "Turns {member_id} into TYPE_ID");
const FILE_ID: Flag = Flag {
    kind: FlagKind::Pairs,
    ..value(&["file-id"], "A key of file_specification, and a pattern for its files (repeatable)")
};
const FACTOR: Flag = preset(&["factor"], "5", "How many times its tolerance a deviation may be");
const REFERENCES: Flag = value(&["reference-files", "input-file-ref"], "The reference's stats");
const CURRENT: Flag = value(&["current-files", "input-file-cur"], "The stats to judge");
const TOLERANCES: Flag = value(&["tolerance-files", "tolerance-file-name"], "The tolerances");
const ENSEMBLE: Flag = value(&["ensemble-files", "stats-file-name"], "The stats, with {member_id}");
const FOF_TYPES: Flag =
    preset(&["fof-types"], "", "What stands for {fof_type}, such as AIREP,TEMP");
const RULES: Flag = preset(
    &["rules"],
    "{}",
    "For variables of feedback files, the values that count as equal, as JSON",
);
const OUTPUT: Flag = value(&["model-output-dir"], "The reference's output folder");
const PERTURBED_OUTPUT: Flag =
    value(&["perturbed-model-output-dir"], "A member's output folder, with {member_id}");
const SPECIFICATION: Flag =
    value(&["file-specification"], "How to read each type of file, as JSON [default: ICON's]");
const SAVEDIR: Flag = preset(&["savedir"], ".", "The folder for pictures");
const DATABASE: Flag = value(&["timing-database"], "How the names of the database's files start");
const I_TABLE: Flag =
    preset(&["i-table"], "-1", "Which of the log's tables, from 0, or from -1 for the last");
const TIMER_PLOT: &[Flag] = &[
    DATABASE,
    SAVEDIR,
    I_TABLE,
    value(&["timing-names"], "The timers to draw, each in its own picture"),
    preset(&["experiment-name"], "None", "Goes into the names of the pictures"),
];
const NO_NAME: Flag = value(&["experiment-name"], UNUSED);
const APPEND: Flag = preset(&["append-time"], "false", "Add to the timings, and keep the earlier");

#[rustfmt::skip]
static COMMANDS: [Subcommand; 15] = [
    Subcommand {
        name: "init",
        about: "Write probtest.json from ICON's defaults or from a template",
        example: "--codebase-install . --experiment-name amip --file-id NetCDF '*atm_3d*.nc'",
        flags: &[
            preset(&["codebase-install"], "", "The model's build folder"),
            value(&["template-name"], "A Jinja template [default: ICON's settings]"),
            preset(&["experiment-name"], "", "The case"),
            preset(&["reference"], "", "The folder of the references and tolerances"),
            preset(&["config"], "probtest.json", "The file to write"),
            FILE_ID, IDS, NUM, TYPE, FACTOR, APPEND,
            preset(&["perturb-amplitude"], "1e-14", "The relative size of the noise"),
            preset(&["timing-current"], "", "The timings to judge"),
            preset(&["timing-reference"], "", "The reference's timings"),
        ],
    },
    Subcommand {
        name: "perturb",
        about: "Write each member's input files, with noise",
        example: "--files init.nc --variable-names T,QV --model-input-dir input",
        flags: &[
            value(&["model-input-dir"], "The folder of the inputs"),
            value(&["perturbed-model-input-dir"], "A member's folder, with {member_id}"),
            value(&["files"], "The files that get noise"),
            value(&["variable-names"], "The variables that get noise"),
            value(&["perturb-amplitude"], "The relative size of the noise"),
            switch(&["copy-all-files"], &["no-copy-all-files"], "Copy the other inputs too"),
            IDS, NUM, TYPE, NO_NAME,
        ],
    },
    Subcommand {
        name: "run-ensemble",
        about: "Write a run script for each member, and submit them with the reference's",
        example: "--dry --member-ids 3,17,42",
        flags: &[
            value(&["run-dir"], "The folder of the run script"),
            preset(&["perturbed-run-dir"], "", "The folder of a member's script, if another"),
            value(&["run-script-name"], "The reference's script"),
            value(&["perturbed-run-script-name"], "A member's script, with {member_id}"),
            value(&["experiment-name"], "The name to replace in the script"),
            value(&["perturbed-experiment-name"], "What replaces it, with {member_id}"),
            preset(&["submit-command"], "", "What starts a script and waits for it"),
            switch(&["parallel"], &["no-parallel"], "Start all runs at once"),
            switch(&["dry"], &["no-dry"], "Only write the scripts"),
            value(&["lhs"], "The keys to assign"),
            value(&["rhs-new"], "Their values, with {seed}"),
            preset(&["rhs-old"], "None", "Assign only where the old value holds this"),
            IDS, NUM, TYPE,
        ],
    },
    Subcommand {
        name: "stats",
        about: "Reduce output to the mean, maximum and minimum of each level",
        example: "--ensemble --stats-file-name 'stats_{member_id}.csv'",
        flags: &[
            switch(&["ensemble"], &["no-ensemble"], "Reduce the members too"),
            value(&["stats-file-name"], "The file to write, with {member_id}"),
            OUTPUT, PERTURBED_OUTPUT, SPECIFICATION, FILE_ID, IDS, NUM, TYPE,
        ],
    },
    Subcommand {
        name: "tolerance",
        about: "Derive tolerances from the members' stats or feedback files",
        example: "--ensemble-files 'stats_{member_id}.csv' --tolerance-files tolerance.csv",
        flags: &[
            ENSEMBLE, TOLERANCES, IDS, NUM, TYPE, FOF_TYPES,
            preset(&["minimum-tolerance"], "0", "No tolerance is below this"),
        ],
    },
    Subcommand {
        name: "select-members",
        about: "Choose few members whose tolerance passes all the others",
        example: "--total-member-count 50 --max-member-count 15",
        flags: &[
            ENSEMBLE, TOLERANCES, TYPE, FACTOR, NO_NAME,
            switch(
                &["enable-check-only", "test-tolerance"],
                &["disable-check-only", "no-test-tolerance"],
                "Only count the members that the tolerance passes at --factor",
            ),
            value(&["selected-members-file-name"], "The file for the members and the factor"),
            preset(&["min-member-num"], "1", "The fewest to choose"),
            preset(&["max-member-count", "max-member-num"], "15", "The most to choose"),
            preset(&["total-member-count", "total-member-num"], "50", "How many there are"),
            preset(&["min-factor"], "5", "The factor to aim for"),
            preset(&["max-factor"], "50", "The largest factor to accept"),
            value(&["iterations"], UNUSED),
        ],
    },
    Subcommand {
        name: "check",
        about: "Judge stats or feedback files by a reference and its tolerances",
        example: "--reference-files ref.csv --current-files gpu.csv --tolerance-files tol.csv",
        flags: &[
            REFERENCES, CURRENT, TOLERANCES, FACTOR, FOF_TYPES, RULES,
            switch(&["verbose"], &[], "List every value that is beyond its limit"),
        ],
    },
    Subcommand {
        name: "check-plot",
        about: "Draw deviations and their limits into check_plot.png",
        example: "--current-files gpu.csv --savedir plots",
        flags: &[REFERENCES, CURRENT, TOLERANCES, FACTOR, SAVEDIR],
    },
    Subcommand {
        name: "fof-compare",
        about: "Compare two feedback files, with one tolerance for all of veri_data",
        example: "--file1 'cpu/fof{fof_type}.nc' --file2 'gpu/fof{fof_type}.nc' --fof-types TEMP",
        flags: &[
            value(&["file1"], "The reference, with {fof_type}"),
            value(&["file2"], "The file to judge, with {fof_type}"),
            preset(&["tolerance"], "1e-12", "The largest deviation of veri_data"),
            FOF_TYPES, RULES,
        ],
    },
    Subcommand {
        name: "cdo-table",
        about: "Store how far one member's cells are from the reference's",
        example: "--member-id 3 --cdo-table-file cdo.csv",
        flags: &[
            OUTPUT, PERTURBED_OUTPUT, SPECIFICATION, FILE_ID, TYPE,
            preset(&["member-id"], "1", "The member"),
            value(&["cdo-table-file"], "The file to write"),
        ],
    },
    Subcommand {
        name: "cdo-table-reader",
        about: "Print a part of what cdo-table wrote",
        example: "--cdo-table-file cdo.csv --variables T,QV --times 0,1 --histogram",
        flags: &[
            value(&["cdo-table-file"], "The file to read"),
            preset(&["variables"], "", "The variables to print [default: all]"),
            preset(&["file-id"], "", "The files to print, each as TYPE:PATTERN [default: all]"),
            preset(&["times"], "", "The steps to print, from 0 [default: all]"),
            switch(&["histogram"], &["no-histogram"], "Print the share of the cells in each class too"),
        ],
    },
    Subcommand {
        name: "performance",
        about: "Store the timers of an ICON log in a database",
        example: "--log_file 'run/LOG.exp.amip.*' --timing-database timings/amip",
        flags: &[
            value(&["log_file", "timing-regex"], "A pattern that matches the log"),
            DATABASE, APPEND,
        ],
    },
    Subcommand {
        name: "performance-check",
        about: "Judge timers: at most (reference + uncertainty) × factor",
        example: "--timing-current timings/amip --timing-reference reference/amip",
        flags: &[
            value(&["timing-current"], "The database to judge"),
            value(&["timing-reference"], "The reference's database"),
            preset(&["measurement-uncertainty"], "2", "In seconds"),
            preset(&["tolerance-factor"], "1.1", "At least 1"),
            preset(&["new-reference-threshold"], "0.95", "Suggest a new reference below this share"),
            preset(&["timer-sections"], "total", "The timers to judge"),
            I_TABLE,
        ],
    },
    Subcommand {
        name: "performance-plot",
        about: "Draw the last 20 weeks of timers, each with its children",
        example: "--timing-database timings/amip --timing-names total,physics --savedir plots",
        flags: TIMER_PLOT,
    },
    Subcommand {
        name: "performance-meta-data",
        about: "Draw how timers changed with each revision of the last 20 weeks",
        example: "--timing-database timings/amip --timing-names total,physics --savedir plots",
        flags: TIMER_PLOT,
    },
];

pub fn find(name: &str) -> &'static Subcommand {
    COMMANDS.iter().find(|command| command.name == name).expect("it is a command")
}

/// probtest's commands, for clap.
pub fn subcommands() -> impl Iterator<Item = clap::Command> {
    COMMANDS.iter().map(|Subcommand { name, about, example, flags, .. }| {
        clap::Command::new(name)
            .about(about)
            .after_help(format!("Example:\n  probtest {name} {example}"))
            .args_override_self(true)
            .args(flags.iter().flat_map(Flag::arguments))
    })
}

fn named(names: &'static [&'static str]) -> Arg {
    Arg::new(names[0]).long(names[0]).visible_aliases(&names[1..])
}

impl Flag {
    fn arguments(&self) -> Vec<Arg> {
        let argument = named(self.names).help(self.help);
        match self.kind {
            FlagKind::Value => {
                let default = self.default.filter(|text| !text.is_empty());
                let default = default.map_or(String::new(), |text| format!(" [default: {text}]"));
                let argument = argument.help(format!("{}{default}", self.help));
                vec![argument.value_name("VALUE").allow_hyphen_values(true)]
            }
            FlagKind::Pairs => {
                vec![argument.value_names(["TYPE", "PATTERN"]).action(ArgAction::Append)]
            }
            FlagKind::Switch([]) => vec![argument.action(ArgAction::SetTrue)],
            FlagKind::Switch(off) => {
                let off = named(off).help("The opposite").overrides_with(self.names[0]);
                [argument, off].map(|argument| argument.action(ArgAction::SetTrue)).into()
            }
        }
    }

    fn given(&self, matches: &ArgMatches) -> Option<Value> {
        let name = self.names[0];
        match self.kind {
            FlagKind::Value => matches.get_one::<String>(name).map(|text| text.as_str().into()),
            FlagKind::Pairs => {
                let pairs = matches.get_occurrences::<String>(name)?;
                Some(pairs.map(|pair| pair.map(String::as_str).collect::<Value>()).collect())
            }
            FlagKind::Switch(_) if matches.get_flag(name) => Some(true.into()),
            FlagKind::Switch(off) => {
                off.first().filter(|off| matches.get_flag(off)).map(|_| false.into())
            }
        }
    }
}

impl Subcommand {
    pub fn defaults(&self) -> Map<String, Value> {
        let preset = self.flags.iter().filter_map(|flag| Some((flag.names[0], flag.default?)));
        preset.map(|(name, default)| (name.to_owned(), default.into())).collect()
    }

    /// The flags on the command line, as a section of the configuration would hold them.
    pub fn given(&self, matches: &ArgMatches) -> Map<String, Value> {
        let entry = |flag: &Flag| Some((flag.names[0].to_owned(), flag.given(matches)?));
        self.flags.iter().filter_map(entry).collect()
    }
}

//! Names for WMO's code numbers. Baselines hold these names, so none may be changed or added.

/// Discipline, category and number of code table 4.2, with a short name and the units.
const PARAMETERS: &[([u8; 3], &str, &str)] = &[
    ([0, 0, 0], "t", "K"),
    ([0, 0, 2], "pt", "K"),
    ([0, 0, 4], "tmax", "K"),
    ([0, 0, 5], "tmin", "K"),
    ([0, 0, 6], "dpt", "K"),
    ([0, 0, 10], "lhtfl", "W m-2"),
    ([0, 0, 11], "shtfl", "W m-2"),
    ([0, 0, 17], "skt", "K"),
    ([0, 1, 0], "q", "kg kg-1"),
    ([0, 1, 1], "r", "%"),
    ([0, 1, 3], "pwat", "kg m-2"),
    ([0, 1, 7], "prate", "kg m-2 s-1"),
    ([0, 1, 8], "tp", "kg m-2"),
    ([0, 1, 11], "sde", "m"),
    ([0, 1, 22], "clwmr", "kg kg-1"),
    ([0, 1, 24], "rwmr", "kg kg-1"),
    ([0, 1, 25], "snmr", "kg kg-1"),
    ([0, 1, 32], "grle", "kg kg-1"),
    ([0, 1, 52], "tprate", "kg m-2 s-1"),
    ([0, 1, 60], "sd", "kg m-2"),
    ([0, 1, 64], "tciwv", "kg m-2"),
    ([0, 1, 82], "cdcimr", "kg kg-1"),
    ([0, 1, 83], "clwc", "kg kg-1"),
    ([0, 1, 84], "ciwc", "kg kg-1"),
    ([0, 2, 1], "ws", "m s-1"),
    ([0, 2, 2], "u", "m s-1"),
    ([0, 2, 3], "v", "m s-1"),
    ([0, 2, 8], "w", "Pa s-1"),
    ([0, 2, 9], "wz", "m s-1"),
    ([0, 2, 12], "vo", "s-1"),
    ([0, 2, 13], "d", "s-1"),
    ([0, 2, 22], "gust", "m s-1"),
    ([0, 3, 0], "pres", "Pa"),
    ([0, 3, 1], "prmsl", "Pa"),
    ([0, 3, 4], "z", "m2 s-2"),
    ([0, 3, 5], "gh", "gpm"),
    ([0, 3, 6], "h", "m"),
    ([0, 3, 10], "den", "kg m-3"),
    ([0, 4, 9], "nswrf", "W m-2"),
    ([0, 5, 5], "nlwrf", "W m-2"),
    ([0, 6, 1], "tcc", "%"),
    ([0, 6, 22], "ccl", "%"),
    ([0, 7, 6], "cape", "J kg-1"),
    ([0, 19, 11], "tke", "J kg-1"),
    ([2, 0, 0], "lsm", "1"),
    ([2, 0, 1], "sr", "m"),
    ([2, 0, 2], "st", "K"),
    ([2, 3, 18], "sot", "K"),
    ([10, 2, 0], "ci", "1"),
    ([10, 3, 0], "sst", "K"),
];

/// The name and units.
pub fn parameter(discipline: u8, category: u8, number: u8) -> (String, &'static str) {
    match PARAMETERS.iter().find(|(code, ..)| *code == [discipline, category, number]) {
        Some(&(_, name, units)) => (name.to_owned(), units),
        None => (format!("param{discipline}.{category}.{number}"), ""),
    }
}

/// For edition 1, whose tables 1 to 3 are WMO's below 128. The others are each centre's own.
pub fn edition1_parameter(table: u8, number: u8) -> (String, &'static str) {
    let [category, number] = match (table, number) {
        (1..=3, 1) => [3, 0],
        (1..=3, 2) => [3, 1],
        (1..=3, 6) => [3, 4],
        (1..=3, 7) => [3, 5],
        (1..=3, 11) => [0, 0],
        (1..=3, 17) => [0, 6],
        (1..=3, 33) => [2, 2],
        (1..=3, 34) => [2, 3],
        (1..=3, 39) => [2, 8],
        (1..=3, 40) => [2, 9],
        (1..=3, 51) => [1, 0],
        (1..=3, 52) => [1, 1],
        (1..=3, 61) => [1, 8],
        (1..=3, 71) => [6, 1],
        _ => return (format!("param{table}.{number}"), ""),
    };
    parameter(0, category, number)
}

/// The suffix for a type of level in edition 1's table 3.
pub fn edition1_level(kind: u8) -> String {
    let (same, is_layer) = match kind {
        1 | 8 | 100 => (kind, false),
        102 => (101, false),
        103 => (102, false),
        105 => (103, false),
        109 | 110 => (105, kind == 110),
        111 | 112 => (106, kind == 112),
        113 => (107, false),
        other => return format!("_type{other}"),
    };
    surfaces(same, if is_layer { same } else { u8::MAX })
}

/// The suffix for two types of code table 4.5.
pub fn surfaces(first: u8, second: u8) -> String {
    let name = |kind| match kind {
        1 => "_surface".into(),
        8 => "_top".into(),
        100 => "_pressure".into(),
        101 => "_sealevel".into(),
        102 => "_altitude".into(),
        103 => "_height".into(),
        105 => "_hybrid".into(),
        106 => "_depth".into(),
        107 => "_theta".into(),
        150 => "_model".into(),
        u8::MAX => String::new(),
        other => format!("_surface{other}"),
    };
    name(first) + &if second == first { "_layer".into() } else { name(second) }
}

/// The suffix for a process of code table 4.10.
pub fn process(code: u8) -> String {
    let names = ["_mean", "_sum", "_max", "_min"];
    names.get(usize::from(code)).map_or(format!("_process{code}"), |&name| name.into())
}

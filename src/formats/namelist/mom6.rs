//! What MOM6's parameter files add to plain assignments, after its `MOM_file_parser.F90`.
//!
//! A line that starts with `#override` wins over all others, in any of the run's files. The lines
//! between `KPP%` and `%KPP` set parameters whose full names start with `KPP%`.

use super::scan::{folded, key_len, name_len};

/// How a line sets its key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Assignment,
    /// `#override KEY = value`.
    Override,
    /// `#define KEY` or `#undef KEY`.
    Directive,
    /// `#override define KEY`, and likewise `undef` and `absent`.
    OverridingDirective,
}

impl Form {
    pub fn overrides(self) -> bool {
        matches!(self, Self::Override | Self::OverridingDirective)
    }

    pub fn is_directive(self) -> bool {
        matches!(self, Self::Directive | Self::OverridingDirective)
    }
}

pub const OVERRIDE: &[u8] = b"#override ";

/// The form and the key of a line that sets a parameter without an `=`.
pub fn directive(line: &[u8]) -> Option<(Form, String)> {
    let (form, rest) = match line.strip_prefix(OVERRIDE) {
        Some(rest) => (Form::OverridingDirective, rest.trim_ascii_start()),
        None => (Form::Directive, line.strip_prefix(b"#")?),
    };
    let words = [&b"define "[..], b"undef ", b"absent "];
    let rest = words.iter().find_map(|word| rest.strip_prefix(*word))?.trim_ascii_start();
    Some((form, folded(&rest[..key_len(rest)?])))
}

/// Opens or closes a block, if `line` does so.
pub fn follow_block(line: &[u8], blocks: &mut Vec<String>) {
    let line = line.split(|&byte| byte == b'!').next().unwrap_or(line).trim_ascii();
    match line {
        [b'%', ..] => drop(blocks.pop()),
        [name @ .., b'%'] if name_len(name) == Some(name.len()) => blocks.push(folded(name)),
        _ => {}
    }
}

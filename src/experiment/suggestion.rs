//! What to say of a name that an experiment does not know.

/// The nearest of `known`, or else all of them.
pub(super) fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known = Vec::from_iter(indexmap::IndexSet::<_>::from_iter(known));
    match crate::formats::nearest(word, &known, |name| name) {
        Some(nearest) => format!("did you mean '{nearest}'?"),
        None if known.is_empty() => "it declares none".to_owned(),
        None => format!("choose from {}", known.join(", ")),
    }
}

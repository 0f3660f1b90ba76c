//! What to say of a name that an experiment does not know.

/// The nearest of `known`, or else all of them.
pub(super) fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let mut seen = std::collections::HashSet::new();
    let known: Vec<_> = known.into_iter().filter(|name| seen.insert(*name)).collect();
    match crate::formats::nearest(word, &known, |name| name) {
        Some(nearest) => format!("did you mean '{nearest}'?"),
        None if known.is_empty() => "it declares none".to_owned(),
        None => format!("choose from {}", known.join(", ")),
    }
}

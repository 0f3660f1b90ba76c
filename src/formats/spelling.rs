//! Guessing what a mistyped name meant.

/// The one of `known` whose `name` is most like `word`, if any is like it at all.
pub fn nearest<T>(
    word: &str,
    known: impl IntoIterator<Item = T>,
    name: impl Fn(&T) -> &str,
) -> Option<T> {
    let word: String = word.to_lowercase().chars().take(100).collect();
    let rated = known
        .into_iter()
        .map(|item| (strsim::jaro_winkler(&word, &name(&item).to_lowercase()), item));
    rated.filter(|rated| rated.0 > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|rated| rated.1)
}

//! One assignment: its key, and where the parts of its list of values lie.

use std::ops::Range;

use super::mom6::Form;
use super::target::Target;

#[derive(Clone, Debug, Default)]
pub struct Assignment {
    /// In lower case and without blanks.
    pub key: String,
    /// Whether the key starts with the name of a block of MOM6's, which its line does not have.
    pub in_block: bool,
    pub form: Form,
    pub start: usize,
    /// Just after the `=`.
    pub list_start: usize,
    pub items: Vec<Range<usize>>,
    /// Those before the first item and after the last too, which stand for null values.
    pub commas: Vec<usize>,
    /// All up to the next key.
    pub comments: Vec<Range<usize>>,
}

impl Assignment {
    /// From the first item, or a comma before it, to the last. Without items it is empty.
    pub fn value(&self) -> Range<usize> {
        let (Some(first), Some(last)) = (self.items.first(), self.items.last()) else {
            return self.list_start..self.list_start;
        };
        self.commas.first().map_or(first.start, |&comma| comma.min(first.start))..last.end
    }

    /// The end of the last item or comma.
    pub fn list_end(&self) -> usize {
        self.value().end.max(self.commas.last().map_or(0, |comma| comma + 1))
    }

    /// Whether a comment comes before the first item. gfortran reads a null value there.
    pub fn starts_with_comment(&self) -> bool {
        self.comments.first().is_some_and(|comment| comment.start < self.value().start)
    }

    /// The first item's repeat count and what it repeats, if it is sure to set the first element.
    pub fn first_item<'a>(&self, text: &'a [u8]) -> Option<(u64, &'a [u8])> {
        let first = self.items.first()?;
        let is_first = first.start == self.value().start && !self.starts_with_comment();
        repeated(&text[first.clone()]).filter(|_| is_first)
    }

    pub fn target<'a>(&'a self, text: &[u8]) -> Target<'a> {
        let is_one = self.items.len() == 1 && matches!(self.first_item(text), Some((1, _)));
        Target { key: &self.key, is_single: is_one || self.items.is_empty() }
    }
}

/// `3*0.5` as 3 and `0.5`. None for what may stand for several values, such as `${levels}`.
pub fn repeated(item: &[u8]) -> Option<(u64, &[u8])> {
    let digits = item.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (count, value) = match item[digits..].strip_prefix(b"*") {
        Some(value) => (str::from_utf8(&item[..digits]).ok()?.parse().ok()?, value),
        None => (1, item),
    };
    let is_text = matches!(value, [b'\'' | b'"', ..]);
    (count > 0 && (is_text || !value.iter().any(|byte| b"$`;".contains(byte))))
        .then_some((count, value))
}

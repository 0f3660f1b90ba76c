//! Sorting a file's fields into variables, by nothing but what they hold.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::field::GribField;
use super::reader::Decoder;
use crate::formats::known::sorted_distinct;

/// The fields of one variable. No two have the same time and level.
pub struct Stack {
    pub name: String,
    /// The name that goes by the order of the messages, as in tables of format 1.
    pub format_1_name: String,
    pub fields: Vec<GribField>,
}

/// Fields that would take the same place, or have the same name on another grid, go into `name#2`
/// and so on, so that none is lost. Also gives the most fields that take one place.
pub fn stacks(decoder: &Decoder, fields: Vec<GribField>) -> Result<(Vec<Stack>, usize)> {
    let mut kinds = BTreeMap::<_, BTreeMap<_, Vec<GribField>>>::new();
    for field in fields {
        let GribField { product, grid, .. } = &field;
        let kind = (product.name.clone(), grid.points, grid.rectangle, product.time.is_none());
        let place = (product.time, level_key(&field));
        kinds.entry(kind).or_default().entry(place).or_default().push(field);
    }
    let (mut stacks, mut most) = (Vec::new(), 0);
    let mut uses = BTreeMap::<_, usize>::new();
    for ((name, ..), places) in kinds {
        let (mut layers, mut written) = (Vec::new(), Vec::new());
        for mut copies in places.into_values() {
            sort(decoder, &mut copies)?;
            if copies.len() > layers.len() {
                layers.resize_with(copies.len(), Vec::new);
                written = order_of_format_1(&copies);
            }
            layers.iter_mut().zip(copies).for_each(|(layer, field)| layer.push(field));
        }
        most = most.max(layers.len());
        let used = uses.entry(name.clone()).or_default();
        for (copy, (fields, former)) in layers.into_iter().zip(&written).enumerate() {
            let [name, format_1_name] = [copy, *former].map(|at| numbered(&name, *used + at));
            stacks.push(Stack { name, format_1_name, fields });
        }
        *used += written.len();
    }
    Ok((stacks, most))
}

fn numbered(name: &str, earlier: usize) -> String {
    if earlier == 0 { name.to_owned() } else { format!("{name}#{}", earlier + 1) }
}

/// The position of each, were they sorted by rank and then as they stand in the file.
fn order_of_format_1(copies: &[GribField]) -> Vec<usize> {
    let key = |field: &GribField| (field.product.rank, field.data.start);
    let sorted = sorted_distinct(copies.iter().map(key));
    copies.iter().map(|field| sorted.partition_point(|other| *other < key(field))).collect()
}

/// By their definitions, and by their values where even those agree.
fn sort(decoder: &Decoder, copies: &mut [GribField]) -> Result<()> {
    let order = |a: &GribField, b: &GribField| {
        (a.product.rank, &a.product.definition).cmp(&(b.product.rank, &b.product.definition))
    };
    copies.sort_by(order);
    for alike in copies.chunk_by_mut(|a, b| order(a, b).is_eq()).filter(|alike| alike.len() > 1) {
        let mut weights = BTreeMap::new();
        for field in &*alike {
            let mut values = vec![0.0; field.grid.points];
            decoder
                .decode(field, 0, &mut values)
                .with_context(|| format!("message {}", field.message))?;
            weights.insert(field.data.start, weight(&values));
        }
        alike.sort_by_key(|field| weights[&field.data.start]);
    }
    Ok(())
}

/// Tells fields apart, and moves little with noise, so that two runs sort theirs alike.
fn weight(values: &[f64]) -> (i64, u64) {
    let share = |cell: usize| 1.0 + (cell as f64 * std::f64::consts::FRAC_1_PI).fract();
    let valid = values.iter().enumerate().filter(|(_, value)| !value.is_nan());
    let sum = valid.map(|(cell, value)| share(cell) * value).sum();
    (ordered(sum), twox_hash::XxHash3_64::oneshot(bytemuck::cast_slice(values)))
}

/// Sorts as the field's level does.
pub fn level_key(field: &GribField) -> [Option<i64>; 2] {
    field.product.level.map(|value| value.map(ordered))
}

/// An integer that sorts as `value` does.
fn ordered(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    if bits < 0 { -(bits & i64::MAX) } else { bits }
}

#[cfg(test)]
mod tests {
    use super::weight;

    #[test]
    fn noise_does_not_reorder_fields_of_the_same_mean() {
        let order =
            |noise: f64| weight(&[1.0 + noise, 2.0, f64::NAN]) < weight(&[2.0, 1.0, f64::NAN]);
        assert_eq!([order(-1e-3), order(1e-3)], [order(0.0); 2]);
    }
}

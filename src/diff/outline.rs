//! A run as a table without rows, with the files that hold each variable's steps.

use std::collections::BTreeMap;

use crate::formats::run::{Field, File, RunFiles, Stream};
use crate::formats::{Axis, Variable};
use crate::stats::{Extent, Role, Series, Table};

pub struct Outline<'a> {
    pub table: Table,
    pieces: BTreeMap<(&'a str, &'a str), Vec<Piece<'a>>>,
}

/// What one file holds of one variable.
pub struct Piece<'a> {
    pub stream: &'a Stream,
    pub file: &'a File,
    /// The file's position in the run.
    pub number: usize,
    pub field: &'a Field,
    pub header: Series,
}

impl<'a> Piece<'a> {
    pub fn variable(&self) -> &'a Variable {
        &self.file.dataset.variables[self.field.variable]
    }

    /// The context for an error in reading it.
    pub fn unreadable(&self) -> String {
        format!("cannot read {} from {}", self.variable().name, self.file.dataset.path.display())
    }

    pub fn steps(&self) -> usize {
        self.field.len(Axis::Time)
    }

    /// The position of the time dimension.
    pub fn time(&self) -> Option<usize> {
        self.field.dimensions(Axis::Time).next()
    }

    /// The positions of the other dimensions.
    pub fn space(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.field.axes.len()).filter(|&d| self.field.axes[d] != Axis::Time)
    }

    pub fn space_names(&self) -> Vec<String> {
        self.space().map(|d| self.variable().dimensions[d].name.clone()).collect()
    }

    /// Those dimensions in the file's order.
    pub fn space_extents(&self) -> Vec<Extent> {
        let (dimensions, Field { region, axes, .. }) = (&self.variable().dimensions, self.field);
        let extent = |d: usize| Extent {
            name: dimensions[d].name.clone(),
            len: region.count[d],
            axis: axes[d],
        };
        self.space().map(extent).collect()
    }

    /// Whether it holds the times, or the values along a level dimension.
    pub fn is_label(&self) -> bool {
        self.file.is_label(self.field)
    }
}

impl<'a> Outline<'a> {
    pub fn of(run: &'a RunFiles) -> Self {
        let mut pieces = BTreeMap::<_, Vec<_>>::new();
        for (number, (stream, file)) in run.files().enumerate() {
            for field in file.fields.iter().filter(|field| field.len(Axis::Time) > 0) {
                let variable = &file.dataset.variables[field.variable];
                // No label, since their values are compared as cells and not from rows.
                let role = if variable.is_coordinate() { Role::Coordinate } else { Role::Field };
                let header = Series::header(stream, file, field, role);
                let piece = Piece { stream, file, number, field, header };
                pieces.entry((&*stream.name, &*variable.name)).or_default().push(piece);
            }
        }
        let joined = pieces.values().filter_map(|own| {
            Series::joined(own[0].stream, own.iter().map(|piece| piece.header.clone()))
        });
        let series = joined.collect();
        let table =
            Table { reading: run.reading.clone(), series, inventory: run.inventory.clone() };
        Self { table, pieces }
    }

    /// In order of time; there is at least one.
    pub fn pieces<'s>(&'s self, series: &'s Series) -> &'s [Piece<'s>] {
        let pieces: &BTreeMap<(&str, &str), Vec<Piece>> = &self.pieces;
        &pieces[&(&*series.stream, &*series.variable)]
    }
}

//! probtest's noise: a factor for each cell, from numpy's Mersenne Twister.
//!
//! The variable that is named first gets the very noise that probtest gives it. The others go on
//! along the same sequence, where probtest starts it again. The order of writing plays no part.

use rand_mt::Mt;

use crate::formats::{Packing, Variable};

pub struct Noise<'a> {
    variables: Vec<&'a Variable>,
    amplitude: f64,
    /// The generator before each variable, as far as that is known.
    starts: Vec<Mt>,
    /// The variable that `factors` are for.
    current: Option<usize>,
    factors: Vec<f64>,
}

impl<'a> Noise<'a> {
    pub fn new(variables: Vec<&'a Variable>, amplitude: f64, generator: Mt) -> Self {
        Self { variables, amplitude, starts: vec![generator], current: None, factors: Vec::new() }
    }

    /// `values` are those of the cells from `first` on.
    pub fn apply(&mut self, variable: &Variable, first: usize, values: &mut [f64]) {
        if self.current.is_none_or(|current| self.variables[current].name != variable.name) {
            let position = self.variables.iter().position(|own| own.name == variable.name);
            self.draw(position.expect("only the chosen variables are changed"));
        }
        let shift = Packing::of(variable).map_or(0.0, |packing| packing.offset / packing.scale);
        for (value, factor) in values.iter_mut().zip(&self.factors[first..]) {
            *value = (*value + shift) * factor - shift;
        }
    }

    /// The generator after all variables.
    pub fn end(mut self) -> Mt {
        self.start(self.variables.len())
    }

    fn start(&mut self, position: usize) -> Mt {
        while self.starts.len() <= position {
            self.draw(self.starts.len() - 1);
        }
        self.starts[position].clone()
    }

    /// A chunked variable's cells do not come in order, so all are drawn first.
    fn draw(&mut self, position: usize) {
        let mut generator = self.start(position);
        let cells: usize = self.variables[position].shape().iter().product();
        let draws = (0..cells).map(|_| uniform(&mut generator));
        self.factors.clear();
        self.factors.extend(draws.map(|draw| (draw * 2.0 - 1.0) * self.amplitude + 1.0));
        self.current = Some(position);
        if self.starts.len() == position + 1 {
            self.starts.push(generator);
        }
    }
}

/// numpy's 53 bits from two draws.
fn uniform(generator: &mut Mt) -> f64 {
    let (high, low) = (generator.next_u32() >> 5, generator.next_u32() >> 6);
    (f64::from(high) * 2f64.powi(26) + f64::from(low)) / 2f64.powi(53)
}

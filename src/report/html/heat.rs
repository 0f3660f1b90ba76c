//! The heat map: a row for each variable, a column for each step, darker with deviation / limit.

use serde::Serialize;

use super::{Tick, round_positions, stride};

/// Of a row in `check.html`, in pixels.
const WIDTH: usize = 720;
const MOST_COLUMNS: usize = 72;
const WIDEST_CELL: usize = 72;

/// The largest ratio of each shade but the last, which has none. `style.css` has their colours.
const SHADES: [f64; 6] = [0.0, 0.01, 0.1, 1.0, 100.0, 1e4];
pub const LEGEND: [&str; 7] = ["equal", "≤ 0.01", "≤ 0.1", "≤ 1", "≤ 100", "≤ 10⁴", "more"];

/// The steps of one stream.
#[derive(Serialize)]
pub struct Columns {
    steps_each: usize,
    width: usize,
    ticks: Vec<Tick>,
}

/// SVG path data: the cells of each shade, and a cross in each that fails.
#[derive(Serialize)]
pub struct Cells {
    shades: [String; LEGEND.len()],
    crosses: String,
}

impl Columns {
    pub fn new(steps: usize) -> Self {
        let steps_each = stride(steps, MOST_COLUMNS);
        let width = (WIDTH / stride(steps, steps_each)).min(WIDEST_CELL);
        let tick = |step: usize| Tick {
            at: (step / steps_each * width + width / 2) as i32,
            label: step.to_string(),
        };
        Self { steps_each, width, ticks: round_positions(steps, 16).map(tick).collect() }
    }

    /// A cell that stands for several steps shows the worst of them. `None` is a missing step.
    pub fn cells(&self, ratios: &[Option<f64>]) -> Cells {
        let mut cells = Cells { shades: Default::default(), crosses: String::new() };
        for (column, ratios) in ratios.chunks(self.steps_each).enumerate() {
            let Some(worst) = ratios.iter().flatten().copied().reduce(f64::max) else { continue };
            let (x, width) = (column * self.width, self.width - 1);
            cells.shades[SHADES.partition_point(|&largest| largest < worst)] +=
                &format!("M{x} 0h{width}v18H{x}");
            if worst > 1.0 {
                cells.crosses += &format!("M{} 6l6 6m0-6l-6 6", x + width / 2 - 3);
            }
        }
        cells
    }
}

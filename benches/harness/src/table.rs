//! Tables of figures, printed as Markdown.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Div;

/// A figure, and how steady it was.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// The least of the runs, since noise only adds; or a ratio of two such figures.
    pub value: f64,
    /// How far the median run lay above the least, as a fraction; absent after a single run.
    pub spread: Option<f64>,
}

impl Cell {
    /// A figure that does not vary.
    pub fn exact(value: f64) -> Self {
        Self { value, spread: None }
    }

    pub(crate) fn least_of(mut runs: Vec<f64>) -> Self {
        runs.sort_by(f64::total_cmp);
        let (least, median) = (runs[0], runs[runs.len() / 2]);
        Self { value: least, spread: (runs.len() > 1 && least > 0.0).then(|| median / least - 1.0) }
    }
}

impl Div for Cell {
    type Output = Self;

    /// A ratio has the larger of the two spreads.
    fn div(self, other: Self) -> Self {
        let spread = self.spread.into_iter().chain(other.spread).reduce(f64::max);
        Self { value: self.value / other.value, spread }
    }
}

/// What a table's figures are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    /// A ratio of which more is better. Charts show these.
    Speedup,
    /// A ratio of which less is better.
    Ratio,
    /// A duration.
    Seconds,
    /// A size.
    Bytes,
    /// A whole number.
    Count,
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Speedup | Self::Ratio if value < 0.1 => format!("{value:.3}x"),
            Self::Speedup | Self::Ratio => format!("{value:.2}x"),
            Self::Seconds if value < 1e-3 => format!("{:.2} µs", value * 1e6),
            Self::Seconds if value < 1.0 => format!("{:.2} ms", value * 1e3),
            Self::Seconds => format!("{value:.2} s"),
            Self::Bytes => indicatif::HumanBytes(value as u64).to_string(),
            Self::Count => indicatif::HumanCount(value as u64).to_string(),
        }
    }
}

/// One line of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// Usually a program's name.
    pub name: String,
    /// Its figures, by the column's position.
    pub cells: Vec<Option<Cell>>,
}

/// Figures of one unit. A table of ratios is printed with each column's geometric mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// What it shows.
    pub title: String,
    /// What its figures are.
    pub unit: Unit,
    /// Usually the arms' names.
    pub columns: Vec<String>,
    /// Its lines.
    pub rows: Vec<Row>,
}

impl Table {
    /// An empty table.
    pub fn new(title: &str, unit: Unit) -> Self {
        Self { title: title.into(), unit, columns: Vec::new(), rows: Vec::new() }
    }

    /// Sets one figure, adding its row and column if they are new.
    pub fn set(&mut self, row: &str, column: &str, cell: Cell) {
        let column = self.columns.iter().position(|it| it == column).unwrap_or_else(|| {
            self.columns.push(column.into());
            self.columns.len() - 1
        });
        let row = self.rows.iter().position(|it| it.name == row).unwrap_or_else(|| {
            self.rows.push(Row { name: row.into(), cells: Vec::new() });
            self.rows.len() - 1
        });
        self.rows.iter_mut().for_each(|row| row.cells.resize(self.columns.len(), None));
        self.rows[row].cells[column] = Some(cell);
    }

    /// The geometric mean of a column.
    pub fn geomean(&self, column: &str) -> Option<f64> {
        let column = self.columns.iter().position(|it| it == column)?;
        let cells = self.rows.iter().filter_map(|row| row.cells.get(column).copied().flatten());
        let logs: Vec<f64> = cells.map(|cell| cell.value.ln()).collect();
        (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
    }

    fn show(&self, cell: Option<Cell>) -> String {
        let Some(Cell { value, spread }) = cell else { return String::new() };
        let spread = spread.filter(|_| !matches!(self.unit, Unit::Bytes | Unit::Count));
        let spread = spread.map(|spread| format!(" ±{:.0}%", spread * 100.0));
        self.unit.show(value) + &spread.unwrap_or_default()
    }

    fn lines(&self) -> Vec<Vec<String>> {
        let line = |name: &str, cells: Vec<String>| [vec![name.to_owned()], cells].concat();
        let mut lines = vec![line("", self.columns.clone())];
        for row in &self.rows {
            lines.push(line(&row.name, row.cells.iter().map(|&cell| self.show(cell)).collect()));
        }
        if matches!(self.unit, Unit::Speedup | Unit::Ratio) && self.rows.len() > 1 {
            let means = self.columns.iter().map(|it| self.show(self.geomean(it).map(Cell::exact)));
            lines.push(line("**geomean**", means.collect()));
        }
        lines
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = self.lines();
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
        let widths: Vec<usize> = (0..=self.columns.len()).filter_map(width).collect();
        lines.insert(1, widths.iter().map(|&width| "-".repeat(width.max(1))).collect());

        writeln!(f, "{}:\n", self.title)?;
        for line in lines {
            for (text, width) in line.iter().zip(&widths) {
                write!(f, "| {text:width$} ")?;
            }
            writeln!(f, "|")?;
        }
        Ok(())
    }
}

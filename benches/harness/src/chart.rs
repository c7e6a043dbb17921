//! The README's chart.

use crate::{Table, Unit};
use anyhow::{Result, ensure};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

const WIDTH: i32 = 760;
const LINE: i32 = 22;
const MARGIN: i32 = 12;
/// Where the bars start, after the arms' names.
const ORIGIN: i32 = 250;
const LONGEST_BAR: i32 = WIDTH - ORIGIN - 70;
const OURS: RGBColor = RGBColor(31, 111, 235);
const OTHERS: RGBColor = RGBColor(175, 184, 193);

/// Draws each speed-up table as a group of bars, one per column's geometric mean, and returns
/// the SVG. A tick on each bar marks the baseline's speed.
pub fn draw_chart(tables: &[Table]) -> Result<String> {
    let speedups = tables.iter().filter(|table| table.unit == Unit::Speedup);
    let groups: Vec<_> = speedups.map(|table| (&table.title, means(table))).collect();
    ensure!(!groups.is_empty(), "there is no table of speed-ups to draw");
    let bars = || groups.iter().flat_map(|(_, bars)| bars);
    let largest = bars().map(|&(_, mean)| mean).fold(1.0, f64::max);
    let end_of = |mean: f64| ORIGIN + (mean / largest * f64::from(LONGEST_BAR)) as i32;
    let height = (bars().count() + 2 * groups.len()) as i32 * LINE + MARGIN;

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (WIDTH as u32, height as u32)).into_drawing_area();
    area.fill(&WHITE)?;
    let text = |text: &str, weight, align, at| {
        let style = TextStyle::from(("sans-serif", 16, weight).into_font());
        area.draw_text(text, &style.pos(Pos::new(align, VPos::Center)), at)
    };
    let mut y = LINE;
    for (title, bars) in &groups {
        text(title, FontStyle::Bold, HPos::Left, (MARGIN, y))?;
        for &(arm, mean) in bars {
            y += LINE;
            let color =
                if arm.split(", ").any(|part| part.starts_with("ours")) { OURS } else { OTHERS };
            area.draw(&Rectangle::new([(ORIGIN, y - 8), (end_of(mean), y + 8)], color.filled()))?;
            area.draw(&PathElement::new([(end_of(1.0), y - 11), (end_of(1.0), y + 11)], BLACK))?;
            text(arm, FontStyle::Normal, HPos::Right, (ORIGIN - 8, y))?;
            let label_at = (end_of(mean.max(1.0)) + 6, y);
            text(&format!("{mean:.2}x"), FontStyle::Normal, HPos::Left, label_at)?;
        }
        y += 2 * LINE;
    }
    area.present()?;
    drop(area);
    Ok(svg)
}

fn means(table: &Table) -> Vec<(&str, f64)> {
    table.columns.iter().filter_map(|arm| Some((arm.as_str(), table.geomean(arm)?))).collect()
}

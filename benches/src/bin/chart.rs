//! Draws the output of `compare --json`, read from standard input, as an SVG on standard output.

#![forbid(unsafe_code)]

use std::error::Error;
use std::io::{Write, stdin, stdout};

use plotters::prelude::*;
use serde_json::{Deserializer, Value};

const WIN: RGBColor = RGBColor(0x2b, 0x7b, 0xba);
const LOSS: RGBColor = RGBColor(0xd9, 0x6c, 0x2c);

fn main() -> Result<(), Box<dyn Error>> {
    let mut rows = Vec::new();
    for row in Deserializer::from_reader(stdin().lock()).into_iter::<Value>() {
        let row = row?;
        let fields = row["id"].as_str().zip(row["ratio"].as_f64().filter(|&ratio| ratio > 0.0));
        let (id, ratio) = fields.ok_or("expected the lines of `compare --json`")?;
        rows.insert(0, (id.to_owned(), ratio));
    }
    let mut svg = String::new();
    draw(&rows, &mut svg)?;
    Ok(stdout().write_all(svg.as_bytes())?)
}

/// A bar for each row, from a tie to its ratio, on a scale of doublings.
fn draw(rows: &[(String, f64)], svg: &mut String) -> Result<(), Box<dyn Error>> {
    let last = rows.len().checked_sub(1).ok_or("there are no rows on standard input")?;
    let doublings = || rows.iter().map(|(_, ratio)| ratio.log2());
    let range = doublings().fold(0.0, f64::min).floor()..doublings().fold(0.0, f64::max).ceil() + 0.5;
    let area = SVGBackend::with_string(svg, (760, 70 + 22 * rows.len() as u32)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut builder = ChartBuilder::on(&area);
    builder.margin(10).x_label_area_size(45).y_label_area_size(130);
    let mut chart = builder.build_cartesian_2d(range.clone(), (0..last).into_segmented())?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .light_line_style(TRANSPARENT)
        .label_style(("sans-serif", 15))
        .x_labels((range.end - range.start) as usize + 1)
        .x_label_formatter(&|doublings| {
            format!("{}{}", if *doublings < 0.0 { "1/" } else { "" }, doublings.abs().exp2())
        })
        .x_desc("Speed against the fastest peer")
        .y_labels(rows.len())
        .y_label_formatter(&|row| {
            if let SegmentValue::CenterOf(row) = row { rows[*row].0.clone() } else { String::new() }
        })
        .draw()?;
    let colour = |_: &_, &doublings: &f64| if doublings < 0.0 { LOSS } else { WIN }.filled();
    chart.draw_series(Histogram::horizontal(&chart).style_func(colour).margin(3).data(doublings().enumerate()))?;
    chart.draw_series(rows.iter().enumerate().map(|(row, (_, ratio))| {
        EmptyElement::at((ratio.log2().max(0.0), SegmentValue::CenterOf(row)))
            + Text::new(format!("{ratio:.2}"), (5, -5), ("sans-serif", 14))
    }))?;
    Ok(area.present()?)
}

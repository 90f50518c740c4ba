//! The SVG charts.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use crate::allocators::{OURS, PEERS};
use crate::results::{Measure, Results, Row, best};
use crate::targets::SINGLES;

const WIDTH: u32 = 860;
const TITLE: (&str, u32) = ("sans-serif", 20);
const TEXT: (&str, u32) = ("sans-serif", 15);

/// The Okabe-Ito colours, which stay apart for colour-blind readers.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];

/// RSS over time, a line for each allocator.
pub fn burst(row: &Row, path: &Path) -> Result<()> {
    let curves: Vec<_> =
        row.runs.iter().map(|(name, runs)| (name, &runs[0].findings.points)).collect();
    let points = curves.iter().flat_map(|(_, points)| *points);
    let (end, peak) = points.fold((0.0, 0.0), |(end, peak), (x, y)| (x.max(end), y.max(peak)));

    let area = SVGBackend::new(path, (WIDTH, 420)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption("A burst is built, freed but for 1 block in 1,024, and the program sleeps", TITLE)
        .margin(12)
        .x_label_area_size(44)
        .y_label_area_size(60)
        .build_cartesian_2d(0.0..end, 0.0..peak * 1.05)?;
    let mut mesh = chart.configure_mesh();
    mesh.x_desc("seconds").y_desc("RSS in MiB").label_style(TEXT).max_light_lines(0);
    mesh.y_label_formatter(&|mib| format!("{mib:.0}")).draw()?;
    for ((name, points), colour) in curves.into_iter().zip(COLOURS.iter().cycle()) {
        let style = colour.stroke_width(if name == OURS { 4 } else { 2 });
        let key = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style);
        chart.draw_series(LineSeries::new(points.iter().copied(), style))?.label(name).legend(key);
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::MiddleRight)
        .label_font(TEXT)
        .background_style(WHITE)
        .draw()?;
    Ok(area.present()?)
}

/// Our time and peak RSS over the best peer's, a pair of bars for each workload.
pub fn ratios(results: &Results, path: &Path) -> Result<()> {
    let rows: Vec<_> = results.select(&SINGLES).into_iter().rev().collect();
    let bars = |measure| -> Vec<(f64, f64)> {
        let ratio = |row: &Row| {
            Some(row.median(OURS, measure)? / best(&[row], PEERS.into_iter(), measure)?.1)
        };
        rows.iter()
            .enumerate()
            .filter_map(|(place, row)| Some((ratio(row)?.log2(), place as f64)))
            .collect()
    };
    let series =
        [("time", bars(Measure::Milliseconds), 0.38), ("peak RSS", bars(Measure::PeakMib), -0.38)];
    let reach =
        series.iter().flat_map(|(_, bars, _)| bars).fold(1.0, |reach, (x, _)| x.abs().max(reach))
            * 1.05;

    let area = SVGBackend::new(path, (WIDTH, 110 + 19 * rows.len() as u32)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption("tidemalloc over the best peer on each workload and measure", TITLE)
        .margin(12)
        .x_label_area_size(44)
        .y_label_area_size(220)
        .build_cartesian_2d(-reach..reach, -0.6..rows.len() as f64 - 0.4)?;
    let name = |place: &f64| {
        rows.get(*place as usize)
            .filter(|_| place.fract() == 0.0)
            .map(|row| row.workload.name.clone())
    };
    chart
        .configure_mesh()
        .x_desc("ratio: left of 1 is a win")
        .x_label_formatter(&|x| format!("{:.2}", x.exp2()))
        .y_labels(rows.len() + 1)
        .y_label_formatter(&|place| name(place).unwrap_or_default())
        .label_style(TEXT)
        .max_light_lines(0)
        .disable_y_mesh()
        .draw()?;
    for ((label, bars, height), colour) in series.into_iter().zip(COLOURS) {
        let bar = |(x, y): (f64, f64)| Rectangle::new([(0.0, y), (x, y + height)], colour.filled());
        let key = move |(x, y)| Rectangle::new([(x, y - 5), (x + 14, y + 5)], colour.filled());
        chart.draw_series(bars.into_iter().map(bar))?.label(label).legend(key);
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::UpperRight)
        .label_font(TEXT)
        .background_style(WHITE)
        .draw()?;
    Ok(area.present()?)
}

//! The chart in `docs/performance.md`.

use std::fmt::Write;

use super::row::Row;

const OURS: &[&str] = &["session", "exec", "library", "cli"];
const OTHERS: &[&str] = &["bare", "bwrap", "sandlock", "zerobox"];
/// The longest bar, in pixels and in times bubblewrap's. A slower peer's is cut there.
const LONGEST: (f64, f64) = (320., 2.);

/// A bar for each start-up row among `medians`, as SVG.
pub(super) fn draw(medians: &[(&Row, f64)]) -> String {
    let is_shown = |row: &Row| OURS.contains(&row.name) || OTHERS.contains(&row.name);
    let mut bars: Vec<_> = medians.iter().filter(|(row, _)| is_shown(row)).collect();
    bars.sort_by(|a, b| a.1.total_cmp(&b.1));
    let bwrap = bars.iter().find(|(row, _)| row.name == "bwrap").map_or(1., |bar| bar.1);
    let height = 44 + 26 * bars.len();
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='700' height='{height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='700' height='{height}' fill='white'/>\n\
         <text x='10' y='22' font-weight='bold'>Running /bin/true, median; provebox in blue</text>\n"
    );
    for (index, (row, median)) in bars.into_iter().enumerate() {
        let share = median / bwrap / LONGEST.1;
        let (y, width) = (36 + 26 * index, LONGEST.0 * share.min(1.));
        let colour = if OURS.contains(&row.name) { "#2b6cb0" } else { "#a0aec0" };
        let (line, cut) = (y + 14, if share > 1. { ", bar cut" } else { "" });
        let _ = writeln!(
            svg,
            "<text x='255' y='{line}' text-anchor='end'>{}</text>\
             <rect x='265' y='{y}' width='{width:.0}' height='19' fill='{colour}'/>\
             <text x='{:.0}' y='{line}'>{median:.1} ms{cut}</text>",
            row.what,
            271. + width,
        );
    }
    svg + "</svg>\n"
}

//! The chart in `docs/performance.md`.

use std::fmt::Write;

use super::rows::Row;

const SHOWN: &[&str] = &[
    "bare",
    "bwrap",
    "sandlock",
    "cli",
    "cli-landlock",
    "library",
    "library-landlock",
    "exec",
    "session",
];

/// A bar for each start-up row among `medians`, as SVG.
pub(super) fn draw<'a>(medians: impl Iterator<Item = (&'a Row, f64)>) -> String {
    let mut bars: Vec<_> = medians.filter(|(row, _)| SHOWN.contains(&row.name)).collect();
    bars.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (longest, height) = (bars.last().map_or(1., |bar| bar.1), 44 + 26 * bars.len());
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='620' height='{height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='620' height='{height}' fill='white'/>\n\
         <text x='10' y='22' font-weight='bold'>Starting /bin/true, median</text>\n"
    );
    for (index, (row, median)) in bars.into_iter().enumerate() {
        let (y, width) = (36 + 26 * index, 360. * median / longest);
        let is_ours = !["bare", "bwrap", "sandlock"].contains(&row.name);
        let (colour, line) = (if is_ours { "#2b6cb0" } else { "#a0aec0" }, y + 14);
        let _ = writeln!(
            svg,
            "<text x='175' y='{line}' text-anchor='end'>{}</text>\
             <rect x='185' y='{y}' width='{width:.0}' height='19' fill='{colour}'/>\
             <text x='{:.0}' y='{line}'>{median:.1} ms</text>",
            row.what,
            191. + width,
        );
    }
    svg + "</svg>\n"
}

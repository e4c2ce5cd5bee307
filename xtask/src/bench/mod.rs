//! `cargo xtask bench`
//!
//! The rows take turns, so a change in the machine's load reaches them all and ratios stay useful.

mod chart;
mod checkpoints;
mod files;
mod fixture;
mod network;
mod policies;
mod row;
mod rows;
mod secrets;
mod sessions;
mod work;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::process::{Run, conclude};
use crate::python::Tools;
use fixture::Fixture;
use row::Row;
use rows::GROUPS;

/// Rounds that are not counted: they certify the backends and fill the caches.
const WARM_UP: u32 = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Measure only these rows, and those that they are compared with
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(all().map(|row| row.name)))]
    only: Vec<String>,
    /// Runs of each row; slow rows take a tenth as many
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Also draw the start-up rows into docs/start-up.svg
    #[arg(long)]
    chart: bool,
}

fn all() -> impl DoubleEndedIterator<Item = &'static Row> {
    GROUPS.iter().flat_map(|(_, rows)| *rows)
}

pub(crate) fn run(Args { only, runs, chart }: &Args) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the baseline is bubblewrap, so this needs Linux");
    let asked = |row: &&Row| only.is_empty() || only.iter().any(|name| name == row.name);
    let mut names: Vec<&str> = all().filter(asked).map(|row| row.name).collect();
    // A row comes after the one that it is compared with.
    for row in all().rev() {
        names.extend(row.against.filter(|_| names.contains(&row.name)));
    }
    let can_run = |row: &&Row| {
        let missing = row.needs.filter(|program| !is_installed(program));
        missing
            .inspect(|program| println!("SKIP {}: {program} is not installed", row.name))
            .is_none()
    };
    let rows: Vec<&Row> = all().filter(|row| names.contains(&row.name)).filter(can_run).collect();

    let mut fixture = Fixture::new()?;
    let mut samples = vec![Vec::new(); rows.len()];
    let mut measure =
        |row: &Row| (row.measure)(&mut fixture).with_context(|| format!("row {}", row.name));
    for round in 0..WARM_UP {
        rows.iter()
            .filter(|row| !row.slow || round == 0)
            .try_for_each(|row| measure(row).map(drop))?;
    }
    for round in 0..*runs as usize {
        // A run pays for the kernel's clean-up after the one before, so the order changes.
        let mut order: Vec<usize> = (0..rows.len()).collect();
        fastrand::Rng::with_seed(round as u64).shuffle(&mut order);
        for index in order.into_iter().filter(|&index| !rows[index].slow || round % 10 == 0) {
            samples[index].push(measure(rows[index])?);
        }
    }

    let medians: Vec<_> = rows.into_iter().zip(samples.into_iter().map(median)).collect();
    let (tables, missed) = report(&medians)?;
    print!("{tables}");
    if *chart {
        let file = crate::workspace::root().join("docs/start-up.svg");
        crate::workspace::write(&file, chart::draw(&medians))?;
    }
    conclude("the benchmark", &missed)
}

fn is_installed(name: &str) -> bool {
    let Some(package) = name.strip_suffix(".py") else { return work::find(name).is_some() };
    let script = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))";
    let find = |tools: Tools| tools.command("python").args(["-c", script, package]).run();
    Tools::install().and_then(find).is_ok()
}

/// A Markdown table for each group, and the rows that miss their targets.
fn report(medians: &[(&Row, f64)]) -> Result<(String, Vec<String>)> {
    let median_of = |name| medians.iter().find(|(row, _)| row.name == name).map(|it| it.1);
    let (mut tables, mut missed) = (String::new(), Vec::new());
    for (title, rows) in GROUPS {
        let mut heading = format!(
            "\n### {title}\n\n| Row | What | Median | Ratio | Target |\n|---|---|--:|---|---|\n"
        );
        for Row { name, what, unit, against, target, .. } in *rows {
            let Some(median) = median_of(*name) else { continue };
            let (mut figure, mut ratio) = (median, String::new());
            if let Some(other) = against {
                figure /= median_of(*other).with_context(|| format!("{other} was not measured"))?;
                ratio = format!("{figure:.2} × `{other}`");
            }
            let verdict = match target {
                Some(target) if target.is_met_by(figure) => format!("{target}, met"),
                Some(target) => {
                    missed.push(format!("{name} is {figure:.3}, and should be {target}"));
                    format!("{target}, **missed**")
                }
                None => String::new(),
            };
            tables += &std::mem::take(&mut heading);
            tables +=
                &format!("| `{name}` | {what} | {median:.2} {unit} | {ratio} | {verdict} |\n");
        }
    }
    Ok((tables, missed))
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    f64::midpoint(samples[(samples.len() - 1) / 2], samples[samples.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_median_on_the_wrong_side_of_its_target_is_reported() {
        let report = |medians: [(&str, f64); 2]| {
            let row = |name| all().find(|row| row.name == name).unwrap();
            report(&medians.map(|(name, median)| (row(name), median))).unwrap()
        };
        let (table, missed) = report([("bwrap", 4.), ("cli", median(vec![90., 1., 2.]))]);
        assert!(table.contains("2.00 ms | 0.50 × `bwrap` | ≤ 0.8, met"), "{table}");
        assert!(missed.is_empty());
        assert_eq!(report([("bwrap", 4.), ("cli", 5.)]).1.len(), 1);
        assert_eq!(report([("bwrap-rate", 4.), ("cli-rate", 5.)]).1.len(), 0);
        assert_eq!(report([("bwrap-rate", 4.), ("cli-rate", 4.)]).1.len(), 1);
    }

    #[test]
    fn every_row_is_compared_with_an_earlier_one_in_its_own_unit() {
        for (index, row) in all().enumerate() {
            let Some(against) = row.against else { continue };
            let other = all().take(index).find(|other| other.name == against);
            assert_eq!(other.map(|other| other.unit), Some(row.unit), "{}", row.name);
        }
    }
}

//! `cargo xtask bench`
//!
//! The rows take turns, so a change in the machine's load reaches them all and ratios stay useful.

mod chart;
mod checkpoints;
mod fixture;
mod network;
mod rows;
mod secrets;
mod sessions;
mod work;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::process::{Run, conclude};
use crate::python::Tools;
use fixture::Fixture;
use rows::{ROWS, Row};

/// Rounds that are not counted: they certify the backends and fill the caches.
const WARM_UP: u32 = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Measure only these rows, and those that they are compared with
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(ROWS.iter().map(|row| row.name)))]
    only: Vec<String>,
    /// Runs of each row; slow rows take a tenth as many
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Also draw the start-up rows into docs/start-up.svg
    #[arg(long)]
    chart: bool,
}

pub(crate) fn run(Args { only, runs, chart }: &Args) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the baseline is bubblewrap, so this needs Linux");
    let asked = |row: &&Row| only.is_empty() || only.iter().any(|name| name == row.name);
    let mut names: Vec<&str> = ROWS.iter().filter(asked).map(|row| row.name).collect();
    // A row comes after the one that it is compared with.
    for row in ROWS.iter().rev() {
        names.extend(names.contains(&row.name).then_some(row.against));
    }
    let can_run = |row: &&Row| {
        let missing = row.needs.filter(|program| !is_installed(program));
        missing
            .inspect(|program| println!("SKIP {}: {program} is not installed", row.name))
            .is_none()
    };
    let rows: Vec<&Row> =
        ROWS.iter().filter(|row| names.contains(&row.name)).filter(can_run).collect();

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

    let (table, over) = report(&rows, &mut samples)?;
    print!("{table}");
    if *chart {
        let medians = rows.iter().zip(&mut samples).map(|(row, samples)| (*row, median(samples)));
        crate::workspace::write(
            &crate::workspace::root().join("docs/start-up.svg"),
            chart::draw(medians),
        )?;
    }
    conclude("the benchmark", &over)
}

fn is_installed(name: &str) -> bool {
    let Some(package) = name.strip_suffix(".py") else { return work::find(name).is_some() };
    let script = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))";
    let find = |tools: Tools| tools.command("python").args(["-c", script, package]).run();
    Tools::install().and_then(find).is_ok()
}

/// The Markdown table, and the rows that are over their ceilings.
fn report(rows: &[&Row], samples: &mut [Vec<f64>]) -> Result<(String, Vec<String>)> {
    let medians: Vec<f64> = samples.iter_mut().map(|samples| median(samples)).collect();
    let mut table = "| Row | What | Runs | Median | Ratio | Ceiling |\n".to_owned();
    table += "|---|---|--:|--:|---|---|\n";
    let mut over = Vec::new();
    for (index, Row { name, what, unit, against, ceiling, .. }) in rows.iter().enumerate() {
        let baseline = rows.iter().position(|row| row.name == *against);
        let baseline = baseline.with_context(|| format!("row {against} was not measured"))?;
        let (runs, median) = (samples[index].len(), medians[index]);
        let ratio = median / medians[baseline];
        let ceiling = match ceiling {
            Some(ceiling) if (if baseline == index { median } else { ratio }) > *ceiling => {
                over.push(format!(
                    "{name} is {median:.2} {unit}, {ratio:.3} × {against}, over {ceiling:.2}"
                ));
                format!("{ceiling:.2}, **missed**")
            }
            Some(ceiling) => format!("{ceiling:.2}, met"),
            None => String::new(),
        };
        table += &format!(
            "| `{name}` | {what} | {runs} | {median:.2} {unit} | {ratio:.2} × `{against}` | {ceiling} |\n"
        );
    }
    Ok((table, over))
}

fn median(samples: &mut [f64]) -> f64 {
    samples.sort_by(f64::total_cmp);
    f64::midpoint(samples[(samples.len() - 1) / 2], samples[samples.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_median_over_its_ceiling_is_reported() {
        let row = |name| ROWS.iter().find(|row| row.name == name).unwrap();
        let rows = [row("bwrap"), row("cli")];
        let (table, over) = report(&rows, &mut [vec![5., 3.], vec![90., 1., 2.]]).unwrap();
        assert!(
            table.contains("2.00 ms | 0.50 × `bwrap` | 0.70, met") && over.is_empty(),
            "{table}"
        );
        let (table, over) = report(&rows, &mut [vec![4.], vec![5.]]).unwrap();
        assert!(table.contains("missed") && over.len() == 1, "{table}");
    }

    #[test]
    fn every_row_is_compared_with_an_earlier_one_in_its_own_unit() {
        for row in ROWS {
            let position = |name| ROWS.iter().position(|other| other.name == name).unwrap();
            assert!(position(row.against) <= position(row.name), "{}", row.name);
            assert_eq!(ROWS[position(row.against)].unit, row.unit);
        }
    }
}

//! A diagnosis for a person: the table, then what each backend lacks, then the conclusion.

use clap::builder::styling::{AnsiColor, Style};
use provebox::{BackendReport, Certificate, Control, Diagnosis, State, Verdict};

const WIDTH: usize = 100;
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

pub(super) fn render(diagnosis: &Diagnosis, colour: bool) -> String {
    let mut page = Page { text: String::new(), colour };
    if diagnosis.backends.is_empty() {
        page.line("This build has no backend for this platform; enable a backend feature.");
        return page.text;
    }
    page.table(&diagnosis.backends);
    let lacking = diagnosis.backends.iter().map(|report| (notes(report), report.backend.as_str()));
    for (notes, backends) in group(lacking.filter(|(notes, _)| !notes.is_empty())) {
        page.line("");
        page.line(&page.paint(BOLD, &backends.join(", ")));
        notes.iter().for_each(|note| page.note(note));
    }
    page.line("");
    page.line(&match &diagnosis.default {
        Some(name) => format!("The default policy runs on {}.", page.paint(BOLD, name)),
        None => page.paint(BOLD, "No backend listed here can run the default policy."),
    });
    page.text
}

struct Page {
    text: String,
    colour: bool,
}

impl Page {
    fn table(&mut self, reports: &[BackendReport]) {
        let names = Control::ALL.iter().map(|control| (Style::new(), control.name().to_owned()));
        let mut columns = vec![column("control", names)];
        columns.extend(reports.iter().map(|report| {
            column(&report.backend, Control::ALL.iter().map(|&control| cell(report, control)))
        }));
        for row in 0..=Control::ALL.len() {
            let cells = columns.iter().map(|(width, cells)| {
                let (style, text) = &cells[row];
                self.paint(*style, text) + &" ".repeat(width + 3 - text.len())
            });
            self.line(cells.collect::<String>().trim_end());
        }
    }

    /// One indented paragraph.
    fn note(&mut self, note: &str) {
        let mut line = " ".to_owned();
        for word in note.split_whitespace() {
            if line.len() + word.len() >= WIDTH && !line.trim().is_empty() {
                self.line(&std::mem::replace(&mut line, "   ".to_owned()));
            }
            line.extend([" ", word]);
        }
        self.line(&line);
    }

    fn line(&mut self, line: &str) {
        self.text.extend([line, "\n"]);
    }

    fn paint(&self, style: Style, text: &str) -> String {
        if self.colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}

type Cell = (Style, String);

/// A column's width, and its cells from the heading down.
fn column(heading: &str, cells: impl Iterator<Item = Cell>) -> (usize, Vec<Cell>) {
    let cells: Vec<Cell> = [(BOLD, heading.to_owned())].into_iter().chain(cells).collect();
    (cells.iter().map(|(_, text)| text.len()).max().unwrap_or(0), cells)
}

/// Each state has its own shape too, so that the table reads at a glance without colour.
fn cell(report: &BackendReport, control: Control) -> Cell {
    let Ok(certificate) = &report.certificate else { return (DIM, "n/a".to_owned()) };
    match certificate.verdict(control).state {
        State::Proved => (AnsiColor::Green.on_default(), "proved".to_owned()),
        State::Failed => (AnsiColor::Red.on_default().bold(), "FAILED".to_owned()),
        State::Unsupported => (DIM, "-".to_owned()),
        other => (AnsiColor::Yellow.on_default(), other.to_string()),
    }
}

/// What a backend lacks and what would help. Controls with one cause share a note.
fn notes(report: &BackendReport) -> Vec<String> {
    let certificate = match &report.certificate {
        Ok(certificate) => certificate,
        Err(why) => {
            return vec![format!("unavailable: {}", why.cause), format!("remedy: {}", why.remedy)];
        }
    };
    let short = certificate.verdicts().filter(|(_, verdict)| verdict.state != State::Proved);
    let causes = group(short.map(|(control, verdict)| (verdict, control.name())));
    let describe = |(Verdict { state, detail, .. }, controls): &(&Verdict, Vec<&str>)| {
        format!("{} ({state}): {detail}", controls.join(", "))
    };
    causes.iter().map(describe).chain(remedy(certificate)).collect()
}

fn remedy(certificate: &Certificate) -> Option<String> {
    let is_missing = |control: &&Control| !certificate.verdict(**control).state.holds();
    let missing: Vec<&Control> = Control::BASELINE.iter().filter(is_missing).collect();
    let any = |state| certificate.verdicts().any(|(_, verdict)| verdict.state == state);
    let mut steps = Vec::new();
    if any(State::Failed) || any(State::Unverified) {
        steps.push("probe again with --fresh, and report it as a bug if it stays".to_owned());
    }
    if missing.contains(&&Control::Write) {
        steps.push("use another backend, since `write` cannot be waived".to_owned());
    } else if !missing.is_empty() {
        let flags: Vec<_> = missing.iter().map(|control| format!("--waive {control}")).collect();
        steps.push(format!("to run the default policy on it anyway, add {}", flags.join(" ")));
    }
    (!steps.is_empty()).then(|| format!("remedy: {}", steps.join("; ")))
}

/// Gathers the values of equal keys, in order of first appearance.
fn group<K: PartialEq, V>(pairs: impl Iterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    for (key, value) in pairs {
        match groups.iter_mut().find(|(seen, _)| *seen == key) {
            Some((_, values)) => values.push(value),
            None => groups.push((key, vec![value])),
        }
    }
    groups
}

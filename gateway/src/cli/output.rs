//! What the commands show and ask. Results go to standard output, and all else to standard error.

use anyhow::{Context, Result};
use console::{Term, measure_text_width};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::Duration;

/// Whoever read the output has gone, as `head` does. That ends a command, but is no failure.
#[derive(Debug, thiserror::Error)]
#[error("the output is closed")]
pub struct Closed;

pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_ref()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        result => result.context("cannot write the output"),
    }
}

pub fn print_json(value: &serde_json::Value) -> Result<()> {
    print(format!("{value:#}\n"))
}

pub fn note(text: impl Display) {
    let lines: Vec<_> = text.to_string().split('\n').map(harmless).collect();
    _ = writeln!(io::stderr(), "{}", lines.join("\n"));
}

/// One line that can't steer a terminal: control codes, changes of direction and bytes that are not UTF-8 are escaped.
pub fn harmless(text: impl AsRef<[u8]>) -> String {
    let mut line = String::with_capacity(text.as_ref().len());
    for chunk in text.as_ref().utf8_chunks() {
        for character in chunk.valid().chars() {
            match character.is_control() || matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}') {
                true => line.extend(character.escape_default()),
                false => line.push(character),
            }
        }
        line.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    line
}

/// Prints aligned columns. One that has only numbers below its first row is aligned to the right.
pub fn print_table(rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
    let rows: Vec<Vec<_>> = rows.into_iter().map(|row| row.iter().map(harmless).collect()).collect();
    let layout = |column: usize| {
        let cells = || rows.iter().map(|row| &row[column]);
        let is_numeric = column > 0 && rows.len() > 1 && cells().skip(1).all(|cell| cell.parse::<f64>().is_ok());
        (cells().map(|cell| measure_text_width(cell)).max().unwrap_or(0), is_numeric)
    };
    let columns: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(layout).collect();
    let mut text = String::new();
    for row in &rows {
        let mut line = String::new();
        for (cell, &(width, is_numeric)) in row.iter().zip(&columns) {
            let padding = " ".repeat(width - measure_text_width(cell));
            if is_numeric { write!(line, "{padding}{cell}  ") } else { write!(line, "{cell}{padding}  ") }?;
        }
        writeln!(text, "{}", line.trim_end())?;
    }
    print(text)
}

/// A bar for `length` steps, or a spinner. It shows only on a terminal, and goes when it is dropped.
pub fn progress(length: Option<u64>, message: &'static str) -> ProgressBar {
    let (bar, template) = match length {
        Some(length) => (ProgressBar::new(length), "{bar:20} {percent:>3}%  {wide_msg}"),
        None => (ProgressBar::new_spinner(), "{spinner} {elapsed}  {wide_msg}"),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = bar.with_style(style).with_message(message).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

/// Gives nothing if there is no terminal to ask on.
pub fn ask_secret(question: &str) -> Result<Option<String>> {
    let terminal = Term::stderr();
    if !terminal.is_term() || !io::stdin().is_terminal() {
        return Ok(None);
    }
    terminal.write_str(&format!("{}: ", harmless(question)))?;
    Ok(Some(terminal.read_secure_line()?))
}

/// The text of a file, or of standard input for `-`, without a byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let text = if path == "-" { io::read_to_string(io::stdin()) } else { std::fs::read_to_string(path) };
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{FEFF}').into())
}

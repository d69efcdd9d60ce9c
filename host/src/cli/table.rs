//! Tables and paragraphs that fit the terminal. Lines break only between words, and nothing is left out.

use textwrap::core::display_width;
use textwrap::{Options, WordSeparator, WordSplitter, WrapAlgorithm};

use super::output::{Colour, paint, plain};
use crate::terminal;

const GAP: usize = 2;
/// A narrower column is harder to read than its text on lines of its own.
const NARROWEST: usize = 30;
/// Of what goes below its row.
const INDENT: usize = 4;

/// The cells of one row, and its colour.
pub type Row<const N: usize> = ([String; N], Option<Colour>);

/// The first row is the heading. The cell in column `coloured` takes the row's colour, and that in `prose` may wrap.
pub fn table<const N: usize>(rows: &[Row<N>], coloured: usize, prose: usize) -> String {
    table_within(terminal::width(), rows, coloured, prose)
}

/// The lines of `text`, each after `indent`.
pub fn paragraphs(indent: &str, text: &str) -> String {
    let width = terminal::width().saturating_sub(display_width(indent));
    wrap(&plain(text), width).iter().map(|line| format!("{indent}{line}\n")).collect()
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    let options = Options::new(width)
        .break_words(false)
        .word_separator(WordSeparator::AsciiSpace)
        .word_splitter(WordSplitter::NoHyphenation)
        .wrap_algorithm(WrapAlgorithm::FirstFit);
    textwrap::wrap(text, options).into_iter().map(String::from).collect()
}

fn table_within<const N: usize>(limit: usize, rows: &[Row<N>], coloured: usize, prose: usize) -> String {
    let rows: Vec<Row<N>> =
        rows.iter().map(|(cells, colour)| (cells.each_ref().map(|it| plain(it)), *colour)).collect();
    let widths = widths(limit, &rows, prose);
    let mut text = String::new();
    for (index, (cells, colour)) in rows.iter().enumerate() {
        let tint = |column, text: &str| colour.filter(|_| column == coloured).map_or(text.into(), |it| paint(it, text));
        let beside: Vec<_> = (0..N).filter_map(|column| Some((column, widths[column]?))).collect();
        let wrapped: Vec<_> = beside.iter().map(|(column, width)| wrap(&cells[*column], *width)).collect();
        let stems = stems(rows.get(index + 1).map_or("", |(next, _)| &next[0]));
        for line in 0..wrapped.iter().map(Vec::len).max().unwrap_or(0) {
            let cell = |((column, width), lines): (&(usize, usize), &Vec<String>)| {
                let part = lines.get(line).map_or(if *column == 0 { &stems } else { "" }, String::as_str);
                tint(*column, part) + &" ".repeat((width + GAP).saturating_sub(display_width(part)))
            };
            text += beside.iter().zip(&wrapped).map(cell).collect::<String>().trim_end();
            text += "\n";
        }
        let depth = cells[0].chars().take_while(|it| "│├└─ ".contains(*it)).count() + INDENT;
        for column in (0..N).filter(|column| index > 0 && widths[*column].is_none() && !cells[*column].is_empty()) {
            let label = if column == prose { String::new() } else { format!("{}: ", rows[0].0[column].to_lowercase()) };
            for line in wrap(&(label + &cells[column]), limit.saturating_sub(depth)) {
                text += &format!("{stems:depth$}{}\n", tint(column, &line));
            }
        }
    }
    text
}

/// The width of each column. None for one that does not fit, and whose cells go below their rows.
fn widths<const N: usize>(limit: usize, rows: &[Row<N>], prose: usize) -> [Option<usize>; N] {
    let cells = |column: usize| rows.iter().map(move |(cells, _)| cells[column].as_str());
    let mut widths: [_; N] = std::array::from_fn(|column| cells(column).map(display_width).max());
    let total =
        |widths: &[Option<usize>]| widths.iter().flatten().map(|it| it + GAP).sum::<usize>().saturating_sub(GAP);
    if total(&widths) <= limit {
        return widths;
    }
    widths[prose] = None;
    let room = limit.saturating_sub(total(&widths) + GAP);
    let longest_word = cells(prose).flat_map(str::split_whitespace).map(display_width).max().unwrap_or(0);
    widths[prose] = Some(room).filter(|room| *room >= longest_word.max(NARROWEST));
    for column in (1..N).rev() {
        widths[column] = widths[column].filter(|_| total(&widths) <= limit);
    }
    widths
}

/// The lines of a tree that have to reach down to the row with this first cell.
fn stems(next: &str) -> String {
    let lead = next.chars().take_while(|it| "│├└─ ".contains(*it));
    lead.map(|it| if "│├└".contains(it) { '│' } else { ' ' }).collect::<String>().trim_end().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_any_width_a_table_fits_and_has_every_word_whole() {
        let message = "Deployment shop/shop-frontend is Progressing: 2 of 3 Pods are available, and 你好 is wide";
        let rows = [
            ["SERVICE", "STATE", "VERSION", "MESSAGE"],
            ["network", "Ready", "1.0.0", ""],
            ["├─ shop", "ErrorServiceNotHealthy", "1.1.0 (2.0.0 available)", message],
            ["└─ web", "Ready", "2.0.0", ""],
        ];
        let rows = rows.map(|cells| (cells.map(String::from), None));
        for limit in 36..170 {
            let table = table_within(limit, &rows, 1, 3);
            assert!(table.lines().all(|line| display_width(line) <= limit), "{limit}:\n{table}");
            let mut shown = table.split_whitespace();
            assert!(message.split(' ').all(|word| shown.any(|it| it == word)), "{limit}:\n{table}");
            assert!(table.contains("ErrorServiceNotHealthy") && table.contains("(2.0.0"), "{limit}:\n{table}");
        }
        assert_eq!(table_within(usize::MAX, &rows, 1, 3).lines().count(), 4);
    }
}

//! GitHub-flavoured Markdown, escaped no more than it must be, since people read its source too.

use super::{Block, Document, Span, Table, Text, Tone, escape};
use crate::text::printable;

const BAR_WIDTH: f64 = 12.0;

pub fn render(document: &Document) -> String {
    format!("# {}\n\n{}", plain(&document.title), blocks(&document.blocks))
}

fn blocks(blocks: &[Block]) -> String {
    blocks.iter().map(|each| block(each) + "\n").collect::<Vec<_>>().join("\n")
}

fn block(block: &Block) -> String {
    match block {
        Block::Banner(tone, label, text) => format!("> **{} {}:** {}", tone.sign(), plain(label), inline(text, false)),
        Block::Section(title) => format!("## {}", plain(title)),
        Block::Subsection(title) => format!("### {}", plain(title)),
        Block::Paragraph(text) | Block::Note(text) => line(text),
        Block::List(items) => items.iter().map(|item| format!("- {}", line(item))).collect::<Vec<_>>().join("\n"),
        Block::Table(content) => table(content),
        Block::Code(language, code) => {
            let fence = "`".repeat(longest_backtick_run(code).max(2) + 1);
            format!("{fence}{language}\n{}\n{fence}", printable(code.trim_end()))
        }
        Block::Chart(chart) => format!("![{}]({})", plain(&chart.description), chart.file),
        Block::Folded(title, content) => {
            format!("<details>\n<summary>{}</summary>\n\n{}\n</details>", escape(&one_line(title)), blocks(content))
        }
    }
}

fn table(table: &Table) -> String {
    let mut lines = vec![format!("| {} |", table.columns.join(" | ")), "|---".repeat(table.columns.len()) + "|"];
    for row in &table.rows {
        let cells: Vec<_> = row.iter().map(|cell| inline(cell, true)).collect();
        lines.push(format!("| {} |", cells.join(" | ")));
    }
    lines.join("\n")
}

/// Text at the start of a line, where more characters have a meaning.
fn line(text: &Text) -> String {
    let mut line = inline(text, false).trim_start().to_owned();
    let (digits, rest) = line.split_at(line.bytes().take_while(u8::is_ascii_digit).count());
    let numbers_a_list = rest.starts_with(['.', ')']) && !rest[1..].starts_with(|c: char| c != ' ');
    if if digits.is_empty() { rest.starts_with(['-', '+', '=']) } else { numbers_a_list } {
        line.insert(digits.len(), '\\');
    }
    line
}

fn inline(text: &Text, in_table: bool) -> String {
    let span = |span: &Span| match span {
        Span::Plain(text) => plain(text),
        Span::Strong(text) | Span::Code(text) if text.trim().is_empty() => String::new(),
        Span::Strong(text) => format!("**{}**", plain(text.trim())),
        // Renderers disagree on a pipe within code within a table.
        Span::Code(text) if in_table && text.contains('|') => plain(text),
        Span::Code(text) => {
            let ticks = "`".repeat(longest_backtick_run(text) + 1);
            let pad = if ticks.len() > 1 { " " } else { "" };
            format!("{ticks}{pad}{}{pad}{ticks}", one_line(text))
        }
        Span::Status(Tone::Bad, text) => format!("**{} {}**", Tone::Bad.sign(), plain(text.trim())),
        Span::Status(tone, text) => format!("{} {}", tone.sign(), plain(text)),
        Span::Bar(fraction) => match (fraction * BAR_WIDTH).round() as usize {
            0 => "▏".into(),
            width => "█".repeat(width),
        },
    };
    text.0.iter().map(span).collect()
}

fn plain(text: &str) -> String {
    let text = one_line(text);
    let mut escaped = String::with_capacity(text.len());
    for (index, c) in text.char_indices() {
        let (before, after) = (&text[..index], &text[index + c.len_utf8()..]);
        let in_word = before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
        let special = match c {
            '\\' | '`' | '*' | '[' | ']' | '|' | '~' | '$' | '#' => true,
            '_' => !in_word,
            // A bare address would become a link.
            ':' => after.starts_with("//"),
            '.' => before.ends_with("www"),
            _ => false,
        };
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            // A word joiner keeps `@team` from notifying anyone when pasted into a pull request.
            '@' if !in_word => escaped.push_str("@&#8288;"),
            _ if special => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

fn one_line(text: &str) -> String {
    printable(text).replace('\n', " ")
}

fn longest_backtick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

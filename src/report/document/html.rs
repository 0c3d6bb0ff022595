//! One self-contained page that runs no script and loads nothing.

use super::{Block, Document, Span, Table, Text, Tone};
use crate::text::printable;

const SHORT_CELL: usize = 16;
/// Longer code may be broken anywhere.
const LONG_CODE: usize = 40;

/// Text for HTML, SVG or XML, in an element or a quoted attribute.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in printable(text).chars() {
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '"' => escaped.push_str("&quot;"),
            // XML has no way to hold these two.
            '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(c),
        }
    }
    escaped
}

pub fn render(document: &Document) -> String {
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<main>
<h1>{title}</h1>
{body}</main>
</body>
</html>
"#,
        title = escape(&document.title),
        style = include_str!("page.css"),
        body = blocks(&document.blocks),
    )
}

fn blocks(blocks: &[Block]) -> String {
    blocks.iter().map(|each| block(each) + "\n").collect()
}

fn block(block: &Block) -> String {
    match block {
        Block::Banner(tone, label, text) => {
            let (class, sign, label, text) = (class(*tone), tone.sign(), escape(label), inline(text));
            format!(r#"<div class="banner {class}"><strong>{sign} {label}</strong><p>{text}</p></div>"#)
        }
        Block::Section(title) => format!("<h2>{}</h2>", escape(title)),
        Block::Subsection(title) => format!("<h3>{}</h3>", escape(title)),
        Block::Paragraph(text) => format!("<p>{}</p>", inline(text)),
        Block::Note(text) => format!(r#"<p class="note">{}</p>"#, inline(text)),
        Block::List(items) => format!("<ul>{}</ul>", each("li", items)),
        Block::Table(content) => table(content),
        Block::Code(_, code) => format!("<pre><code>{}</code></pre>", escape(code.trim_end())),
        Block::Chart(chart) => format!("<figure>\n{}</figure>", chart.svg),
        Block::Folded(title, content) => {
            format!("<details><summary>{}</summary>\n{}</details>", escape(title), blocks(content))
        }
    }
}

fn table(table: &Table) -> String {
    let columns: Vec<_> = table.columns.iter().map(Text::from).collect();
    let rows: String =
        table.rows.iter().map(|row| format!("<tr>{}</tr>\n", row.iter().map(cell).collect::<String>())).collect();
    let head = each("th", &columns);
    format!("<div class=\"table\"><table>\n<thead><tr>{head}</tr></thead>\n<tbody>\n{rows}</tbody></table></div>")
}

/// A figure or a name is not broken across lines to make room for a sentence beside it.
fn cell(text: &Text) -> String {
    let short = matches!(&text.0[..], [Span::Plain(text) | Span::Strong(text)] if text.len() <= SHORT_CELL && text.contains([' ', '-']));
    format!("<td{}>{}</td>", if short { r#" class="short""# } else { "" }, inline(text))
}

fn each(element: &str, items: &[Text]) -> String {
    items.iter().map(|item| format!("<{element}>{}</{element}>", inline(item))).collect()
}

fn inline(text: &Text) -> String {
    let span = |span: &Span| match span {
        Span::Plain(text) => escape(text),
        Span::Strong(text) => format!("<strong>{}</strong>", escape(text)),
        Span::Code(text) if text.len() > LONG_CODE => format!(r#"<code class="long">{}</code>"#, escape(text)),
        Span::Code(text) => format!("<code>{}</code>", escape(text)),
        Span::Status(tone, text) => {
            format!(r#"<span class="status {}">{} {}</span>"#, class(*tone), tone.sign(), escape(text))
        }
        Span::Bar(fraction) => format!(r#"<span class="bar" style="width:{:.0}px"></span>"#, 1.0 + fraction * 140.0),
    };
    text.0.iter().map(span).collect()
}

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "good",
        Tone::Bad => "bad",
        Tone::Doubt => "doubt",
        Tone::Neutral => "neutral",
    }
}

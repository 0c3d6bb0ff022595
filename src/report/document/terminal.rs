//! Plain text with aligned tables, and no charts.

use comfy_table::presets::NOTHING;

use super::{Block, Document, Span, Table, Text};
use crate::text::printable;

pub fn render(document: &Document) -> String {
    blocks(&document.blocks) + "\n"
}

fn blocks(blocks: &[Block]) -> String {
    blocks.iter().filter_map(block).collect::<Vec<_>>().join("\n\n")
}

fn block(block: &Block) -> Option<String> {
    Some(match block {
        Block::Banner(_, label, text) => format!("{label}: {}", inline(text)),
        Block::Section(title) | Block::Subsection(title) => inline(&title.into()),
        Block::Paragraph(text) | Block::Note(text) => inline(text),
        Block::List(items) => items.iter().map(|item| format!("- {}", inline(item))).collect::<Vec<_>>().join("\n"),
        Block::Table(content) => table(content),
        Block::Code(_, code) => printable(code),
        Block::Folded(_, content) => blocks(content),
        Block::Chart(_) => return None,
    })
}

fn table(content: &Table) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(NOTHING).set_header(content.columns.iter().map(|column| column.to_uppercase()));
    table.add_rows(content.rows.iter().map(|row| row.iter().map(inline).collect::<Vec<_>>()));
    table.trim_fmt()
}

fn inline(text: &Text) -> String {
    let spans = text.0.iter().map(|span| match span {
        Span::Plain(text) | Span::Strong(text) | Span::Code(text) => text.clone(),
        Span::Status(tone, text) => format!("{} {text}", tone.sign()),
        Span::Bar(_) => String::new(),
    });
    printable(&spans.collect::<String>()).replace('\n', " ")
}

//! Draws the time that each sandbox adds to a start, from the table that `stockade-bench start` prints.

use std::fmt::Write;

const LONGEST_BAR: f64 = 420.0;
const ROW: usize = 30;

/// An SVG image. `None` means that the table's first row has no added time.
pub fn draw(table: &str) -> Option<String> {
    let mut rows = table.lines().map(|line| line.split('|').map(str::trim));
    let (names, cells) = (rows.next()?, rows.nth(1)?);
    let added = |cell: &str| cell.strip_prefix('+')?.split(' ').next()?.parse::<f64>().ok();
    let mut bars: Vec<(&str, f64)> =
        names.zip(cells).filter_map(|(name, cell)| Some((name, added(cell)?))).collect();
    bars.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (longest, height) = (bars.last()?.1, 48 + ROW * bars.len());

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{height}" font-family="sans-serif" font-size="14">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="24" font-weight="bold">Time added to the start of /bin/true (less is better)</text>
"##
    );
    for (index, (name, time)) in bars.into_iter().enumerate() {
        // The table has only stockade's own isolations in code spans.
        let (label, colour) = match name.strip_prefix('`') {
            Some(isolation) => (format!("stockade, {}", isolation.trim_end_matches('`')), "#1f6feb"),
            None => (name.into(), "#afb8c1"),
        };
        let (top, width) = (40 + ROW * index, time / longest * LONGEST_BAR);
        let (line, end) = (top + 16, 186.0 + width);
        writeln!(
            svg,
            r#"<text x="172" y="{line}" text-anchor="end">{label}</text><rect x="180" y="{top}" width="{width:.0}" height="22" fill="{colour}"/><text x="{end:.0}" y="{line}">{time:.1} ms</text>"#
        )
        .ok()?;
    }
    Some(svg + "</svg>\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn bars_are_in_order_and_to_scale() {
        let table = "| Work | Unconfined | peer | `landlock` |\n|---|\n| Start | 1 ms | +4.00 ms | +1.00 ms = 0.25 x |";
        let svg = super::draw(table).unwrap();
        let (ours, peer) = svg.split_once(">peer<").unwrap();
        assert!(ours.contains("stockade, landlock") && ours.contains(r#"width="105""#), "{svg}");
        assert!(peer.contains(r#"width="420""#) && !svg.contains("Unconfined"), "{svg}");
        assert_eq!(super::draw("| Work |\n|---|\n| Search |"), None);
    }
}

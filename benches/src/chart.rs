//! A bar chart in SVG.

/// A bar for each name and time in microseconds. Those from `ours` on are in colour.
pub fn bars(title: &str, bars: &[(&str, f64)], ours: usize) -> String {
    let longest = bars.iter().map(|(_, time)| *time).fold(0.0, f64::max);
    let height = 52 + 30 * bars.len();
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{height}" font-family="sans-serif" font-size="14">
<rect width="640" height="{height}" fill="#fff"/>
<text x="16" y="26" font-weight="bold">{title}</text>
"##
    );
    for (index, (name, time)) in bars.iter().enumerate() {
        let (y, width) = (42 + 30 * index, 400.0 * time / longest);
        let (baseline, end, fill) = (
            y + 16,
            166.0 + width,
            if index < ours { "#9aa5b1" } else { "#1f6feb" },
        );
        svg += &format!(
            r#"<text x="150" y="{baseline}" text-anchor="end">{name}</text><rect x="160" y="{y}" width="{width:.0}" height="22" fill="{fill}"/><text x="{end:.0}" y="{baseline}">{time:.2} µs</text>
"#
        );
    }
    svg + "</svg>\n"
}

//! The link graph, laid out here and drawn as SVG, so that it needs no script.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::html::{Place, escape, page_file};
use super::{Site, views};
use crate::wiki::Page;
use crate::workspace::text;

/// Past this a picture says nothing, so the least linked pages are left out.
const MAX_NODES: usize = 150;
const STEPS: usize = 400;
/// In pixels: a link's natural length, a label's mean letter, and the height of a dot with its label.
const SPACING: f32 = 150.0;
const LETTER: f32 = 7.0;
const ROW: f32 = 46.0;

struct Node<'a> {
    page: &'a Page,
    label: String,
    neighbours: BTreeSet<usize>,
    at: [f32; 2],
}

impl Node<'_> {
    fn half_width(&self) -> f32 {
        self.label.chars().map(|c| if c > '\u{2e80}' { LETTER } else { LETTER / 2.0 }).sum::<f32>() + 10.0
    }
}

impl Site<'_> {
    pub(super) fn graph(&self, place: &Place) -> String {
        let live: Vec<_> = self.wiki.pages().iter().filter(|page| !page.is_archived()).collect();
        let mut nodes = self.nodes(live.clone());
        lay_out(&mut nodes);
        let scope = match live.len() > MAX_NODES {
            true => format!("The {MAX_NODES} most linked of {} pages.", live.len()),
            false => "Every page, and the links between them.".to_owned(),
        };
        let links = |index: usize, others: &mut dyn Iterator<Item = &usize>| -> String {
            let [x, y] = nodes[index].at;
            others.map(|&other| format!("M{x:.0} {y:.0}L{:.0} {:.0}", nodes[other].at[0], nodes[other].at[1])).collect()
        };
        let (mut edges, mut dots) = (String::new(), String::new());
        for (index, node) in nodes.iter().enumerate() {
            edges += &links(index, &mut node.neighbours.range(index..));
            let ([x, y], radius) = (node.at, (4.0 + 1.5 * (node.neighbours.len() as f32).sqrt()).min(12.0));
            dots += &format!(
                "<a href=\"{}\" class=\"{}\"><title>{}</title><path d=\"{}\"/>\
                 <circle cx=\"{x:.0}\" cy=\"{y:.0}\" r=\"{radius:.0}\"/><text x=\"{x:.0}\" y=\"{:.0}\">{}</text></a>\n",
                place.href(&page_file(&node.page.slug)),
                if self.is_drifted(node.page) { "drifted" } else { "current" },
                escape(&views::title(node.page)),
                links(index, &mut node.neighbours.iter()),
                y + radius + 14.0,
                escape(&node.label),
            );
        }
        let reach = |edge: &dyn Fn(&Node) -> f32| nodes.iter().map(edge).fold(0.0, f32::max).ceil();
        let (left, top) = (reach(&|node| node.half_width() - node.at[0]), reach(&|node| ROW / 2.0 - node.at[1]));
        let (width, height) =
            (left + reach(&|node| node.at[0] + node.half_width()), top + reach(&|node| node.at[1] + ROW));
        format!(
            "<h1>Graph</h1>\n<p class=\"facts\">{scope} Larger dots have more links; amber rings have drifted.</p>\n\
             <div class=\"graph\"><svg width=\"{width}\" height=\"{height}\" viewBox=\"-{left} -{top} {width} {height}\">\n\
             <path d=\"{edges}\"/>\n{dots}</svg></div>\n"
        )
    }

    fn nodes<'a>(&self, mut pages: Vec<&'a Page>) -> Vec<Node<'a>> {
        pages.sort_by_key(|page| Reverse(self.backlinks.get(&page.slug).map_or(0, Vec::len)));
        pages.truncate(MAX_NODES);
        let places: HashMap<_, _> = pages.iter().enumerate().map(|(index, page)| (&page.slug, index)).collect();
        let node = |(index, &page): (usize, &&'a Page)| {
            // A sunflower spiral: an even start that is the same on every run.
            let (angle, distance) = (index as f32 * 2.4, SPACING * (index as f32).sqrt() / 2.0);
            let title = views::title(page);
            let label = text::shorten(title.split(" — ").next().unwrap_or(&title), 28).into_owned();
            Node { page, label, neighbours: BTreeSet::new(), at: [distance * angle.cos(), distance * angle.sin()] }
        };
        let mut nodes: Vec<_> = pages.iter().enumerate().map(node).collect();
        for (from, page) in pages.iter().enumerate() {
            for &to in self.wiki.links_out(page).iter().filter_map(|slug| places.get(slug)).filter(|&&to| to != from) {
                nodes[from].neighbours.insert(to);
                nodes[to].neighbours.insert(from);
            }
        }
        nodes
    }
}

/// Links pull and pages push, ever more gently; then labels that still overlap are parted.
fn lay_out(nodes: &mut [Node]) {
    for step in 0..STEPS {
        let stride = 40.0 * (1.0 - step as f32 / STEPS as f32);
        for index in 0..nodes.len() {
            let node = &nodes[index];
            let mut force = [node.at[0] * -1.6, node.at[1] * -3.2];
            for (number, other) in nodes.iter().enumerate().filter(|(number, _)| *number != index) {
                let apart = [node.at[0] - other.at[0], node.at[1] - other.at[1]];
                let distance = apart[0].hypot(apart[1]).max(1.0);
                let crowd = node.neighbours.len().min(other.neighbours.len()) as f32;
                let pull = if node.neighbours.contains(&number) { 2.0 * distance / SPACING / crowd } else { 0.0 };
                let push = (SPACING / distance).powi(2) * 0.8 - pull;
                force = [force[0] + apart[0] * push, force[1] + apart[1] * push];
            }
            let scale = (stride / force[0].hypot(force[1]).max(1.0)).min(0.1);
            nodes[index].at = [node.at[0] + force[0] * scale, node.at[1] + force[1] * scale];
        }
    }
    (0..STEPS).find(|_| !part_labels(nodes));
}

/// Whether any two overlapped.
fn part_labels(nodes: &mut [Node]) -> bool {
    let (widths, mut overlapped): (Vec<_>, _) = (nodes.iter().map(Node::half_width).collect(), false);
    for (a, b) in (0..widths.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
        let apart = [nodes[a].at[0] - nodes[b].at[0], nodes[a].at[1] - nodes[b].at[1]];
        let overlap = [widths[a] + widths[b] - apart[0].abs(), ROW - apart[1].abs()];
        let axis = usize::from(overlap[1] < overlap[0]);
        if overlap[axis] > 0.0 {
            let shift = (overlap[axis] / 2.0 + 0.5).copysign(apart[axis]);
            nodes[a].at[axis] += shift;
            nodes[b].at[axis] -= shift;
            overlapped = true;
        }
    }
    overlapped
}

// Find, measure and paint the labels of a figure's rows and columns.

/** A single CJK character fits above its column without rotation. */
const isOneWideCharacter = (label) => /^[\u2e80-\uffef]$/.test(label);

/** Return the index of the unit that contains `positions[0]`, or null. */
function findUnitIndex(units, positions) {
  const index = positions.length ? units.findIndex((unit) => unit.positions?.includes(positions[0])) : -1;
  return index < 0 ? null : index;
}

/** Paint a row or column label, with a background if it is highlighted and not rotated. */
function paintLabel(renderer, unit, x, y, { isHighlighted, size, align, maxWidth = undefined, angle = 0 }) {
  if (isHighlighted && !angle) {
    const width = Math.min(maxWidth ?? Infinity, renderer.measureText(unit.label, size, true));
    const left = x - { left: 0, center: width / 2, right: width }[align];
    renderer.fillRect(left - 2, y - size / 2 - 1, width + 4, size + 2, theme.highlight);
  }
  renderer.drawText(unit.label, x, y, {
    size,
    align,
    maxWidth,
    angle,
    bold: isHighlighted,
    colour: getSegmentColour(unit),
  });
}

/** Return the width of the widest label. Only the six with the largest estimated width are measured. */
function measureWidestLabel(renderer, units, size) {
  const estimateWidth = (label) => label.length + (label.match(/[^\0-\u2e7f]/g)?.length ?? 0);
  const longest = units.map((unit) => [estimateWidth(unit.label), unit.label]).sort((a, b) => b[0] - a[0]);
  return Math.max(0, ...longest.slice(0, 6).map(([, label]) => renderer.measureText(label, size, true)));
}

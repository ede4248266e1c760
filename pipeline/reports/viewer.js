// The viewer's state, and the mouse, touch and keys that change it. It follows slices.js.

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const planes = all(".plane");
const marks = all("[data-voxel]");
const sequences = all("[data-sequence]").map((button) => button.dataset.sequence);
const middle = data.frame.map(([start, stop]) => (start + stop - 1) / 2);
const wholeWindow = () => ({ level: 128, width: 256 });

const masks = await Promise.all(data.masks.map(decodeMask));
const truth = data.truth && await decodeMask(data.truth);
const scans = {};
for (const name of sequences) scans[name] = await decodeScan(data.scans[name]);

const state = {
  voxel: data.start,
  centre: middle,
  zoom: 1,
  sequence: sequences[0],
  windows: Object.fromEntries(sequences.map((name) => [name, wholeWindow()])),
  contours: true,
  regions: new Set(Object.keys(data.depths)),
  disagreement: "WT",
  active: planes[0], // the plane that the arrow keys page through
  mark: -1,
};

// Showing the state

const sliceOf = (plane) => new Slice(+plane.dataset.axis, state.voxel[plane.dataset.axis]);
// Turns an index into the slice's number in the mask's file, and back.
const numbered = (axis, index) => (data.reversed[axis] ? data.shape[axis] - 1 - index : index);

function change(changes = {}) {
  Object.assign(state, changes);
  state.voxel = state.voxel.map((index, axis) => clamp(Math.round(index), 0, data.shape[axis] - 1));
  state.centre = state.centre.map((index, axis) => {
    const reach = (data.frame[axis][1] - middle[axis]) * (1 - 1 / state.zoom);
    return clamp(index, middle[axis] - reach, middle[axis] + reach);
  });
  showControls();
  cancelAnimationFrame(change.frame);
  change.frame = requestAnimationFrame(draw);
}

function draw() {
  for (const plane of planes) {
    const slice = sliceOf(plane);
    const picture = state.sequence && slice.picture(scans[state.sequence], state.windows[state.sequence]);
    all("canvas", plane).forEach((canvas, n) => drawSlice(canvas, slice, picture, masks[n], truth, state));
  }
  document.body.ariaBusy = "false";
}

function showControls() {
  for (const plane of planes) {
    const { axis, index } = sliceOf(plane);
    plane.classList.toggle("active", plane === state.active);
    for (const field of all("input, output", plane)) field.value = numbered(axis, index);
  }
  for (const button of all("[data-sequence]")) button.ariaPressed = button.dataset.sequence === state.sequence;
  for (const button of all("[data-region]")) button.ariaPressed = state.contours && state.regions.has(button.dataset.region);
  marks.forEach((button, n) => { button.ariaCurrent = n === state.mark; });
  one("#contours").ariaPressed = state.contours;
  const values = { ...state.windows[state.sequence], zoom: state.zoom, disagreement: state.disagreement };
  for (const field of all("#tools input, #tools select")) field.value = values[field.id];
  one("#position").textContent = position();
}

function position() {
  const tissues = "ET" in data.depths ? ["no tumour", "oedema", "non-enhancing core", "enhancing tumour"] : ["no tumour", "tumour"];
  const place = data.affine.map((row) => Math.round(dot(row, state.voxel))).join(", ");
  const found = masks.map((mask, n) => `${data.titles[n]}: ${tissues[mask(state.voxel)]}.`);
  if (truth) found.push(`Truth: ${tissues[truth(state.voxel)]}.`);
  return `At (${place}) mm in RAS. ${found.join(" ")}`;
}

// Actions

function page(plane, slices) {
  const { axis, index } = sliceOf(plane);
  change({ voxel: state.voxel.with(axis, numbered(axis, numbered(axis, index) + slices)), active: plane });
}

// The crosshair stays where it is on the screen.
function zoomTo(zoom) {
  zoom = clamp(zoom, 1, 8);
  const centre = state.centre.map((index, axis) => state.voxel[axis] + (index - state.voxel[axis]) * state.zoom / zoom);
  change({ zoom, centre });
}

function setWindow({ level, width }) {
  state.windows[state.sequence] = { level: clamp(level, 0, 255), width: clamp(width, 16, 400) };
  change();
}

// Goes to a mark of the list, in the sequence that shows its region best.
function jump(number) {
  if (!marks[number]) return;
  const { voxel, of: region } = marks[number].dataset;
  const place = voxel.split(" ").map(Number);
  const best = region === "WT" ? "flair" : "t1ce";
  marks[number].closest("details").open = true;
  marks[number].focus({ preventScroll: one("aside").scrollHeight <= one("aside").clientHeight });
  change({
    mark: number, voxel: place, centre: place, contours: true,
    sequence: best in scans ? best : state.sequence,
    disagreement: state.disagreement && region,
  });
}

function enlarge(plane) {
  for (const other of planes) other.classList.toggle("large", other === plane);
  change({ active: plane });
}

function reset() {
  for (const name of sequences) state.windows[name] = wholeWindow();
  change({ zoom: 1 });
}

const next = (list, item) => list[(list.indexOf(item) + 1) % list.length];

// Mouse and touch

function voxelUnder(event, plane) {
  const slice = sliceOf(plane);
  const box = event.target.getBoundingClientRect();
  const point = { x: event.clientX - box.left, y: event.clientY - box.top };
  const { x, y } = slice.placed(event.target, state).inverse().transformPoint(point);
  return slice.voxel(x, y);
}

function startDrag(down, plane) {
  const canvas = down.target;
  const slicesPerPixel = data.shape[plane.dataset.axis] / 500;
  let [last, paged, moved] = [down, 0, false];
  canvas.setPointerCapture(down.pointerId);
  canvas.onpointermove = (event) => {
    const [dx, dy] = [event.clientX - down.clientX, event.clientY - down.clientY];
    moved ||= Math.hypot(dx, dy) > 4;
    if (!moved) return;
    if (down.button === 2 && state.sequence) {
      const { level, width } = state.windows[state.sequence];
      setWindow({ level: level + (event.clientY - last.clientY) / 2, width: width + event.clientX - last.clientX });
    } else if (down.button === 1 || down.shiftKey) {
      const [from, to] = [voxelUnder(last, plane), voxelUnder(event, plane)];
      change({ centre: state.centre.map((index, axis) => index + from[axis] - to[axis]) });
    } else {
      const slices = Math.round((dx - dy) * slicesPerPixel);
      page(plane, slices - paged);
      paged = slices;
    }
    last = event;
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    canvas.onpointermove = canvas.onpointerup = canvas.onpointercancel = null;
    if (!moved && event.type === "pointerup" && down.button === 0) change({ voxel: voxelUnder(event, plane), active: plane });
  };
}

// A notch of a wheel is one slice. A touchpad sends many small steps, which add up to one.
let rolled = 0;
function roll(event, plane) {
  event.preventDefault();
  const pixels = event.deltaMode ? 100 * event.deltaY : event.deltaY;
  if (event.ctrlKey) return zoomTo(state.zoom * 1.01 ** -clamp(pixels, -20, 20));
  rolled += pixels;
  if (Math.abs(rolled) < 30) return;
  page(plane, -Math.sign(rolled));
  rolled = 0;
}

for (const plane of planes) {
  const axis = +plane.dataset.axis;
  const views = one(".views", plane);
  views.addEventListener("pointerdown", (event) => startDrag(event, plane));
  views.addEventListener("wheel", (event) => roll(event, plane), { passive: false });
  views.addEventListener("contextmenu", (event) => event.preventDefault());
  for (const type of ["pointerenter", "focusin"]) plane.addEventListener(type, () => change({ active: plane }));
  plane.addEventListener("input", ({ target }) => change({ voxel: state.voxel.with(axis, numbered(axis, +target.value)) }));
  one(".enlarge", plane)?.addEventListener("click", () => enlarge(plane));
  new ResizeObserver(draw).observe(views);
}

// Buttons, sliders and keys

const on = (selector, type, act) => all(selector).forEach((each, n) => each.addEventListener(type, () => act(each, n)));
on("[data-sequence]", "click", (button) => change({ sequence: button.dataset.sequence }));
on("[data-region]", "click", ({ dataset: { region } }) => {
  if (!(state.contours && state.regions.delete(region))) state.regions.add(region);
  change({ contours: true });
});
on("[data-voxel]", "click", (button, n) => {
  jump(n);
  one("#planes").scrollIntoView({ block: "nearest" });
});
on("#contours", "click", () => change({ contours: !state.contours }));
on("#disagreement", "change", (select) => change({ disagreement: select.value, contours: true }));
on("#level, #width", "input", () => setWindow({ level: +one("#level").value, width: +one("#width").value }));
on("#zoom", "input", (slider) => zoomTo(+slider.value));
on("#reset", "click", reset);

const PAGING = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1, PageUp: 10, PageDown: -10 };
const KEYS = {
  c: () => change({ contours: !state.contours }),
  d: () => change({ disagreement: next([...Object.keys(data.depths), ""], state.disagreement) }),
  n: () => jump((state.mark + 1) % marks.length),
  p: () => jump((state.mark > 0 ? state.mark : marks.length) - 1),
  r: reset,
  v: () => enlarge(next(planes, one(".large"))),
  "+": () => zoomTo(state.zoom * 1.25),
  "=": () => zoomTo(state.zoom * 1.25),
  "-": () => zoomTo(state.zoom / 1.25),
  ...Object.fromEntries(sequences.map((sequence, n) => [n + 1, () => change({ sequence })])),
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key in PAGING && !event.target.matches("#tools input, select")) page(state.active, PAGING[event.key]);
  else if (Object.hasOwn(KEYS, event.key.toLowerCase())) KEYS[event.key.toLowerCase()]();
  else return;
  event.preventDefault();
});

change();

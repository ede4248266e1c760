// Decodes a case's volumes and draws slices of them.
// A voxel is an index [i, j, k] into the mask's grid, with axes to the right, front and top.

const data = JSON.parse(document.getElementById("case").textContent);
const rootStyle = getComputedStyle(document.documentElement);
const colour = (name) => rootStyle.getPropertyValue(`--${name}`);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const dot = (row, voxel) => row[0] * voxel[0] + row[1] * voxel[1] + row[2] * voxel[2] + row[3];

function blobOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  return new Blob([bytes]);
}

async function decodeScan({ shape, indices, strips }) {
  const levels = new Uint8Array(shape[0] * shape[1] * shape[2]);
  let filled = 0;
  for (const strip of await Promise.all(strips.map((text) => createImageBitmap(blobOf(text))))) {
    const context = new OffscreenCanvas(strip.width, strip.height)
      .getContext("2d", { willReadFrequently: true });
    context.drawImage(strip, 0, 0);
    const pixels = context.getImageData(0, 0, strip.width, strip.height).data;
    for (let n = 0; n < pixels.length; n += 4) levels[filled++] = pixels[n];
  }
  return { shape, indices, levels };
}

// Returns a function from a voxel to its depth: 1 in the tumour, 2 in the core, 3 where enhancing.
async function decodeMask(base64) {
  const stream = blobOf(base64).stream().pipeThrough(new DecompressionStream("deflate"));
  const depths = new Uint8Array(await new Response(stream).arrayBuffer());
  const [[x0, x1], [y0, y1], [z0, z1]] = data.box;
  return ([x, y, z]) => x < x0 || x >= x1 || y < y0 || y >= y1 || z < z0 || z >= z1
    ? 0 : depths[x - x0 + (x1 - x0) * (y - y0 + (y1 - y0) * (z - z0))];
}

// Interpolates a scan linearly at an index of its own grid.
function levelAt({ shape: [nx, ny, nz], levels }, x, y, z) {
  if (x < -0.5 || y < -0.5 || z < -0.5 || x > nx - 0.5 || y > ny - 0.5 || z > nz - 0.5) return 0;
  x = clamp(x, 0, nx - 1); y = clamp(y, 0, ny - 1); z = clamp(z, 0, nz - 1);
  const fx = x % 1, fy = y % 1, fz = z % 1;
  const dx = fx ? 1 : 0, dy = fy ? nx : 0, dz = fz ? nx * ny : 0;
  const n = (x | 0) + nx * ((y | 0) + ny * (z | 0));
  const row = (at) => levels[at] + fx * (levels[at + dx] - levels[at]);
  const slice = (at) => row(at) + fy * (row(at + dy) - row(at));
  return slice(n) + fz * (slice(n + dz) - slice(n));
}

// One slice of the grid. `across` and `down` are the axes along a canvas's rows and columns.
// Both run backwards on it, which puts the patient's right on the left, and the top on top.
class Slice {
  constructor(axis, index) {
    Object.assign(this, { axis, index });
    [this.across, this.down] = [0, 1, 2].filter((other) => other !== axis);
  }

  voxel(u, v) {
    const voxel = [this.index, this.index, this.index];
    voxel[this.across] = u;
    voxel[this.down] = v;
    return voxel;
  }

  // Returns a picture of the frame, in pixels of about a millimetre or less, under a window.
  picture(scan, { level, width }) {
    const [[u0, u1], [v0, v1]] = [data.frame[this.across], data.frame[this.down]];
    const [du, dv] = [this.across, this.down].map((axis) => 1 / Math.max(Math.round(data.spacing[axis]), 1));
    const image = new ImageData(Math.round((u1 - u0) / du), Math.round((v1 - v0) / dv));
    const first = this.voxel(u0 - 0.5 + du / 2, v0 - 0.5 + dv / 2);
    const [x, y, z] = scan.indices.map((row) => dot(row, first));
    const [xu, yu, zu] = scan.indices.map((row) => row[this.across] * du);
    const [xv, yv, zv] = scan.indices.map((row) => row[this.down] * dv);
    const pixels = image.data;
    for (let v = 0, n = 0; v < image.height; v++) {
      for (let u = 0; u < image.width; u++, n += 4) {
        const grey = levelAt(scan, x + u * xu + v * xv, y + u * yu + v * yv, z + u * zu + v * zv);
        pixels[n] = pixels[n + 1] = pixels[n + 2] = ((grey - level) / width + 0.5) * 255;
        pixels[n + 3] = (grey - 4) * 40; // the background and JPEG's ringing stay black under any window
      }
    }
    const canvas = new OffscreenCanvas(image.width, image.height);
    canvas.getContext("2d").putImageData(image, 0, 0);
    return [canvas, u0 - 0.5, v0 - 0.5, u1 - u0, v1 - v0];
  }

  // Returns the edge and the area of the voxels that pass a test, as paths.
  trace(test) {
    const [[u0, u1], [v0, v1]] = [data.box[this.across], data.box[this.down]];
    const [edge, area] = [new Path2D(), new Path2D()];
    const line = (u, v, du, dv) => {
      edge.moveTo(u - 0.5, v - 0.5);
      edge.lineTo(u - 0.5 + du, v - 0.5 + dv);
    };
    const above = new Uint8Array(u1 - u0 + 1);
    for (let v = v0; v <= v1; v++) {
      for (let u = u0, before = 0, start = u0; u <= u1; u++) {
        const inside = test(this.voxel(u, v)) ? 1 : 0;
        if (inside !== above[u - u0]) line(u, v, 1, 0);
        if (inside !== before) line(u, v, 0, 1);
        if (inside > before) start = u;
        if (inside < before) area.rect(start - 0.5, v - 0.5, u - start, 1);
        before = above[u - u0] = inside;
      }
    }
    return { edge, area };
  }

  // Returns the matrix from this slice's voxels to a canvas's CSS pixels.
  placed(canvas, { centre, zoom }) {
    const side = (axis) => (data.frame[axis][1] - data.frame[axis][0]) * data.spacing[axis];
    const fit = Math.min((canvas.clientWidth - 36) / side(this.across), (canvas.clientHeight - 32) / side(this.down));
    const scale = zoom * Math.max(fit, 0.05);
    return new DOMMatrix()
      .translate(canvas.clientWidth / 2, canvas.clientHeight / 2)
      .scale(-scale * data.spacing[this.across], -scale * data.spacing[this.down])
      .translate(-centre[this.across], -centre[this.down]);
  }
}

// Draws a slice's picture, if there is one, with a mask's contours and its errors against a truth.
function drawSlice(canvas, slice, picture, mask, truth, state) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext("2d");
  const matrix = slice.placed(canvas, state);
  context.scale(devicePixelRatio, devicePixelRatio);
  context.fillRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  if (picture) {
    context.save();
    context.transform(matrix.a, 0, 0, matrix.d, matrix.e, matrix.f);
    context.imageSmoothingQuality = "high";
    context.drawImage(...picture);
    context.restore();
  }
  if (!state.contours) return;

  const onCanvas = (path) => {
    const moved = new Path2D();
    moved.addPath(path, matrix);
    return moved;
  };
  const thinning = clamp(-matrix.a / data.spacing[slice.across] / 3, 0.6, 1.2); // in a small picture
  const stroke = (path, name, width) => {
    Object.assign(context, { strokeStyle: colour(name), lineWidth: width * thinning, lineCap: "square", globalAlpha: 1 });
    context.stroke(onCanvas(path));
  };
  const tint = (name, test) => {
    const { edge, area } = slice.trace(test);
    Object.assign(context, { fillStyle: colour(name), globalAlpha: 0.35 });
    context.fill(onCanvas(area));
    stroke(edge, name, 0.75);
  };
  if (truth && state.disagreement) {
    const depth = data.depths[state.disagreement];
    tint("missed", (voxel) => truth(voxel) >= depth && mask(voxel) < depth);
    tint("extra", (voxel) => truth(voxel) < depth && mask(voxel) >= depth);
  }
  for (const region of ["WT", "TC", "ET"].filter((name) => state.regions.has(name))) {
    // The core is wider, to show on both sides of an enhancing rim that shares its edge.
    const width = region === "TC" ? 2.5 : 1.5;
    stroke(slice.trace((voxel) => mask(voxel) >= data.depths[region]).edge, region, width);
  }
  drawCrosshair(context, matrix.transformPoint({ x: state.voxel[slice.across], y: state.voxel[slice.down] }));
}

function drawCrosshair(context, { x, y }) {
  const [gap, reach] = [10, 4000];
  context.beginPath();
  for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
    context.moveTo(x + dx * gap, y + dy * gap);
    context.lineTo(x + dx * reach, y + dy * reach);
  }
  Object.assign(context, { strokeStyle: "#fff", lineWidth: 1, globalAlpha: 0.35 });
  context.stroke();
}

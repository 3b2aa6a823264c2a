// Turns a file into an image that the server can read, and shows images that are about to be sent.

import { make } from "../dom.js";
import { icon } from "../icons.js";

/** Every turn sends all the images before it again, so a phone's photos would soon pass the limit of a request. */
const LONGEST_SIDE = 2048;
const LARGEST_BYTES = 2 ** 20;
const JPEG_QUALITY = 0.9;
const SERVERS_TYPES = ["image/png", "image/jpeg", "image/webp", "image/gif", "image/bmp"];

/** @param {File} file @returns {Promise<string>} */
const asUrl = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });

/** Gives a `data:` URL. A small file of a type that the server reads is left as it is. @param {File} file */
export async function readImage(file) {
  const image = new Image();
  try {
    image.src = await asUrl(file);
    await image.decode();
  } catch {
    throw new Error(`The file ${file.name} is not an image that this browser can read.`);
  }
  const scale = Math.min(1, LONGEST_SIDE / Math.max(image.naturalWidth, image.naturalHeight));
  if (scale === 1 && file.size <= LARGEST_BYTES && SERVERS_TYPES.includes(file.type)) return image.src;
  const [width, height] = [image.naturalWidth, image.naturalHeight].map((side) =>
    Math.max(1, Math.round(side * scale)),
  );
  const canvas = make("canvas", { width, height });
  const context = canvas.getContext("2d");
  if (!context) throw new Error(`The browser has no memory left to scale ${file.name}.`);
  // JPEG has no transparency, and the server would lay the image on white too.
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "high";
  context.drawImage(image, 0, 0, width, height);
  return canvas.toDataURL("image/jpeg", JPEG_QUALITY);
}

/** A small picture that a click removes. @param {string} src @param {() => void} onRemoval */
export function thumbnail(src, onRemoval) {
  const properties = { className: "thumbnail", ariaLabel: "Remove image", title: "Remove image" };
  const button = make("button", { type: "button", ...properties }, make("img", { src, alt: "" }), icon("close"));
  button.onclick = () => {
    button.remove();
    onRemoval();
  };
  return button;
}

/** @param {Element} holder */
export const imagesIn = (holder) => [...holder.querySelectorAll("img")].map((image) => image.src);

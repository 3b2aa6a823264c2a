// Small values that the browser keeps. Each has its own entry, so that two tabs overwrite nothing of each other's.

/** The number is the version of the entries' format. */
const PREFIX = "snapserve.1.";

class Preferences {
  /** What the browser refused to keep, which then holds until the page is closed. @type {Map<string, string>} */
  #refused = new Map();
  #area;

  /** @param {"localStorage" | "sessionStorage"} area */
  constructor(area) {
    this.#area = area;
  }

  /** Gives an empty string for a value that is not set. @param {string} name */
  get(name) {
    try {
      return this.#refused.get(name) ?? window[this.#area].getItem(PREFIX + name) ?? "";
    } catch {
      // A browser that blocks storage throws even on reading.
      return "";
    }
  }

  /** Gives whether the browser kept it. An empty string unsets it. @param {string} name @param {string} value */
  set(name, value) {
    try {
      if (value) window[this.#area].setItem(PREFIX + name, value);
      else window[this.#area].removeItem(PREFIX + name);
      this.#refused.delete(name);
      return true;
    } catch {
      this.#refused.set(name, value);
      return false;
    }
  }
}

/** These are shared by all tabs, and last. */
export const lasting = new Preferences("localStorage");
/** These survive a reload, and end with the tab. */
export const ofThisTab = new Preferences("sessionStorage");

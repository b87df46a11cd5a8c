// Each view's address is the part after #, such as #/audit?verdict=deny.

export function current() {
  const [path = "", query = ""] = location.hash.slice(1).split("?");
  const [, view = "", id] = path.split("/");
  return { view, id, query: new URLSearchParams(query) };
}

/**
 * Puts a view's filters into its address without showing the view anew.
 * @param {Record<string, string>} filters
 */
export function remember(filters) {
  const query = String(new URLSearchParams(Object.entries(filters).filter(([, value]) => value)));
  history.replaceState(null, "", `#/${current().view}${query && `?${query}`}`);
}

/** Removes a sign-in code from the address, so that it stays out of bookmarks. */
export function takeCode() {
  const code = /^#code=(.*)/.exec(location.hash)?.[1];
  if (code !== undefined) history.replaceState(null, "", "#/");
  return code;
}

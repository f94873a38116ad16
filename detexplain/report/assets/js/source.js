// Where the boxes come from: the page itself, or on a live page its server.
import { byId } from "./dom.js";

export const data = JSON.parse(byId("data").textContent);
export const live = data.live;
const CARDS_AT_ONCE = 100;
const fetched = new Map();

export function serverAddress(path, values = {}) {
  const token = new URLSearchParams(location.search).get("token");
  return `${path}?${new URLSearchParams({ ...values, token })}`;
}

export async function ask(path, body, values = {}) {
  const sent = body instanceof Blob ? body : JSON.stringify(body);
  let answer;
  try {
    answer = await (
      await fetch(serverAddress(path, values), { method: "POST", body: sent })
    ).json();
  } catch {
    throw new Error("The server has stopped. Run detexplain view again, and open its address.");
  }
  if (answer.error) throw new Error(answer.error);
  return answer;
}

// An entry's number is its place on this page. Its name stays the same when the run grows.
const numbersByName = new Map(Object.entries(data.names).map(([number, name]) => [name, +number]));
const tagNumbers = new Map(data.tags.map((tag, number) => [JSON.stringify(tag), number]));
export const numberOf = (name) => numbersByName.get(name);
export const tagNumberOf = (tag) => tagNumbers.get(JSON.stringify(tag));
export const hasCard = (number) => number in data.names;

export async function cardsOf(numbers) {
  if (!live) return numbers.map((number) => data.cards[number]);
  const missing = numbers.filter((number) => !fetched.has(number));
  for (let start = 0; start < missing.length; start += CARDS_AT_ONCE) {
    const part = missing.slice(start, start + CARDS_AT_ONCE);
    const { cards } = await ask("cards", { names: part.map((number) => data.names[number]) });
    for (const [index, card] of cards.entries()) fetched.set(part[index], card);
  }
  return numbers.map((number) => fetched.get(number));
}

// Adds or replaces the entry that a live job has made or changed.
export function keepEntry({ name, card, tags, confidence }) {
  const number = numberOf(name) ?? data.entries.length;
  for (const tag of tags) {
    if (tagNumberOf(tag) === undefined)
      tagNumbers.set(JSON.stringify(tag), data.tags.push(tag) - 1);
  }
  numbersByName.set(name, number);
  data.names[number] = name;
  data.entries[number] = tags.map(tagNumberOf);
  data.confidences[number] = confidence;
  fetched.set(number, card);
  dispatchEvent(new CustomEvent("entry", { detail: number }));
}

// `side` asks a server for a smaller copy.
export function photoOf(card, side) {
  if (typeof card.photo === "number") return data.photos[card.photo];
  return card.photo ?? serverAddress("photo", { image: card.image, ...(side && { side }) });
}

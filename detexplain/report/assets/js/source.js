// Where the boxes come from: the page itself, or on a live page its server.
import { byId } from "./dom.js";

export const data = JSON.parse(byId("data").textContent);
export const live = data.live;
const fetched = new Map();

export function serverAddress(path, values = {}) {
  const token = new URLSearchParams(location.search).get("token");
  return `${path}?${new URLSearchParams({ ...values, token })}`;
}

export async function ask(path, body, values = {}) {
  const sent = body instanceof Blob ? body : JSON.stringify(body);
  let response;
  try {
    response = await fetch(serverAddress(path, values), { method: "POST", body: sent });
  } catch {
    throw new Error("The server has stopped. Run detexplain view again, and open its address.");
  }
  const answer = await response.json();
  if (answer.error) throw new Error(answer.error);
  return answer;
}

export const hasCard = (number) => (live ? number in data.entries : number in data.cards);

export async function cardsOf(numbers) {
  if (!live) return numbers.map((number) => data.cards[number]);
  const missing = numbers.filter((number) => !fetched.has(number));
  if (missing.length) {
    const { cards } = await ask("cards", { version: live.version, numbers: missing });
    for (const [index, card] of cards.entries()) fetched.set(missing[index], card);
  }
  return numbers.map((number) => fetched.get(number));
}

export const keepCard = (number, card) => fetched.set(number, card);

// `side` asks a server for a smaller copy.
export function photoOf(card, side) {
  if (typeof card.photo === "number") return data.photos[card.photo];
  return card.photo ?? serverAddress("photo", { image: card.image, ...(side && { side }) });
}

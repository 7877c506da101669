const COLOURS = { red: 31, green: 32, yellow: 33, blue: 34, magenta: 35, cyan: 36, dim: 2 };

export type Colour = keyof typeof COLOURS;
export type Paint = (colour: Colour, text: string) => string;

export function painterFor(isTerminal: boolean, env: { NO_COLOR?: string; TERM?: string }): Paint {
  const hasColour = isTerminal && !env.NO_COLOR && env.TERM !== 'dumb';
  return (colour, text) => (hasColour && text !== '' ? `\x1b[${COLOURS[colour]}m${text}\x1b[0m` : text);
}

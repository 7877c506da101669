import type { Table } from './report.js';
import { type Figure, rounded } from './samples.js';
import type { Wrapper } from './subjects.js';

export interface Settings {
  /** Fewer under --quick. */
  scaled: (count: number) => number;
  /** Those that take a name and a death dependency: epitaph and kubexit. */
  wrappers: Wrapper[];
}

export interface Target {
  title: string;
  /** Not a number if a subject that it needs was left out. */
  measured: number;
  most: number;
  unit: string;
}

export interface Results {
  tables: (Figure | Table)[];
  targets: Target[];
}

export interface Section {
  summary: string;
  measure: (settings: Settings) => Promise<Results>;
  /** Only a section that needs an engine or root has this, and it runs only when it is asked for. */
  whyNot?: () => string | undefined;
  /** It costs next to nothing, so the others run meanwhile. */
  inBackground?: true;
}

export const atMost = (title: string, measured: number, most: number, unit = '×'): Target => ({
  title,
  measured,
  most,
  unit,
});

export function describeTarget({ title, measured, most, unit }: Target): string[] {
  const withUnit = (value: number | string): string => (unit === '×' ? `${value}×` : `${value} ${unit}`);
  if (Number.isNaN(measured)) return [title, withUnit(most), '', 'Not measured'];
  // One digit more than elsewhere, or 1.54 against a target of 1.5 would look met.
  const value = measured < 10 ? String(Number(measured.toPrecision(3))) : rounded(measured);
  return [title, withUnit(most), withUnit(value), measured <= most ? 'Met' : '**Missed**'];
}

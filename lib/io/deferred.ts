export interface Deferred {
  promise: Promise<void>;
  resolve: () => void;
  reject: (error: unknown) => void;
}

/** A promise for something that another part of the program will see happen. Node 20 has no `Promise.withResolvers`. */
export function deferred(): Deferred {
  const settlers = {} as Omit<Deferred, 'promise'>;
  const promise = new Promise<void>((resolve, reject) => Object.assign(settlers, { resolve, reject }));
  return { promise, ...settlers };
}

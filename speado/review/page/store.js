// What outlasts a reload. A browser gives all local files one database, so each record carries its page's id.
// It is IndexedDB because localStorage would be full before a long book was.

const answer = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

class Store {
  constructor(onFailure) {
    this.onFailure = onFailure;
  }

  async open() {
    try {
      const request = indexedDB.open("speado", 1);
      request.onupgradeneeded = () => {
        request.result.createObjectStore("pages", { keyPath: "id" });
        request.result.createObjectStore("decisions", { keyPath: ["id", "gap"] });
      };
      this.database = await answer(request);
    } catch (error) {
      this.onFailure(error);
    }
    return this;
  }

  put(table, records) {
    try {
      const transaction = this.database.transaction(table, "readwrite");
      transaction.onabort = () => this.onFailure(transaction.error);
      for (const record of records) transaction.objectStore(table).put(record);
      transaction.commit();
    } catch (error) {
      this.onFailure(error);
    }
  }

  async #all(table, range) {
    try {
      return await answer(this.database.transaction(table).objectStore(table).getAll(range));
    } catch (error) {
      this.onFailure(error);
      return [];
    }
  }

  pages = () => this.#all("pages");
  decisions = (id) => this.#all("decisions", IDBKeyRange.bound([id, 0], [id, Infinity]));
}

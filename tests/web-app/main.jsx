// What the browser tests drive: controlled inputs, late rendering, routing, and a modal over a button.
import React, { useEffect, useState } from "react";
import { createRoot } from "react-dom/client";

const LATE_MS = 300;
const BACKDROP = { position: "fixed", inset: 0, background: "#0008", display: "grid", placeItems: "center" };

function OrderForm({ onOrder }) {
  const [order, setOrder] = useState({ name: "nobody", size: "s", day: "", gift: false });
  const change = ({ target }) =>
    setOrder({ ...order, [target.name]: target.type === "checkbox" ? target.checked : target.value });
  const submit = (event) => {
    event.preventDefault();
    onOrder(order);
  };
  return (
    <form onSubmit={submit}>
      <label>Name <input name="name" value={order.name} onChange={change} /></label>
      <label>
        Size
        <select name="size" value={order.size} onChange={change}>
          <option value="s">Small</option>
          <option value="l">Large</option>
        </select>
      </label>
      <label>Day <input name="day" type="date" value={order.day} onChange={change} /></label>
      <label><input name="gift" type="checkbox" checked={order.gift} onChange={change} /> Gift</label>
      <button disabled={!order.day}>Order</button>
    </form>
  );
}

function App() {
  const [path, setPath] = useState(location.pathname);
  const [isLoaded, setLoaded] = useState(false);
  const [hasModal, setModal] = useState(false);
  const [order, setOrder] = useState();
  useEffect(() => {
    setTimeout(setLoaded, LATE_MS, true);
    addEventListener("popstate", () => setPath(location.pathname));
  }, []);
  const place = (order) => {
    setOrder(order);
    history.pushState(null, "", "/thanks");
    setPath("/thanks");
  };
  return (
    <main>
      <h1>Orders</h1>
      <button onClick={() => setModal(true)}>Terms</button>
      {path === "/thanks" ? <p>Ordered: {Object.values(order).join(" ")}</p> : isLoaded && <OrderForm onOrder={place} />}
      {hasModal && (
        <div role="dialog" aria-label="Our terms" style={BACKDROP}>
          <button onClick={() => setTimeout(setModal, LATE_MS, false)}>Agree</button>
        </div>
      )}
    </main>
  );
}

createRoot(document.getElementById("root")).render(<App />);

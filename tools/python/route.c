// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Routes and routers. */
#include "core.h"

static void release_router(struct handle *handle)
{
	npuq_router_close(handle->router);
}

static int run_router(struct handle *handle)
{
	return npuq_router_run(handle->router, NPUQ_FOREVER);
}

static const struct handle_kind router_kind = { "router", release_router, run_router };

/* The names last as long as @tuple. The caller frees the array, even after a failure. */
static bool read_names(PyObject *tuple, const char *const **out, uint32_t *count)
{
	const char **names = PyMem_New(const char *, PyTuple_GET_SIZE(tuple));

	*out = names;
	if (!names)
		return PyErr_NoMemory();
	for (*count = 0; *count < PyTuple_GET_SIZE(tuple); ++*count)
		if (!PyArg_Parse(PyTuple_GET_ITEM(tuple, *count), "s", &names[*count]))
			return false;
	return true;
}

/* From an npuq._route.Route. The caller calls free_route(), even after a failure. */
static bool read_route(PyObject *fields, struct npuq_route *route)
{
	PyObject *sources, *destinations;
	int hash, merge;

	if (!PyArg_ParseTuple(fields, "O!O!ppO&O&O&", &PyTuple_Type, &sources, &PyTuple_Type,
			      &destinations, &hash, &merge, to_ns, &route->gap_timeout_ns, to_u64,
			      &route->id_stride, to_u32, &route->depth))
		return false;
	route->flags = (hash ? NPUQ_ROUTE_HASH : 0) | (merge ? NPUQ_ROUTE_MERGE : 0);
	/* To the library 0 is the default, which a route that does not merge must have. */
	route->gap_timeout_ns = merge ? route->gap_timeout_ns ?: 1 : 0;
	return read_names(sources, &route->sources, &route->source_count) &&
	       read_names(destinations, &route->destinations, &route->destination_count);
}

static void free_route(struct npuq_route *route)
{
	PyMem_Free((void *)route->sources);
	PyMem_Free((void *)route->destinations);
}

static PyObject *change_routes(PyObject *args, int (*change)(struct npuq_group *group,
							     const struct npuq_route *route))
{
	struct npuq_route route = { sizeof(route) };
	struct handle *group;
	PyObject *fields;
	bool changed = PyArg_ParseTuple(args, "O&O", to_group, &group, &fields) &&
		       read_route(fields, &route) &&
		       !raise_if_failed(WITHOUT_GIL(change(group->group, &route)));

	free_route(&route);
	return changed ? Py_NewRef(Py_None) : NULL;
}

static PyObject *bind_route(PyObject *module, PyObject *args)
{
	return change_routes(args, npuq_route_bind);
}

static PyObject *unbind_route(PyObject *module, PyObject *args)
{
	return change_routes(args, npuq_route_unbind);
}

static PyObject *query_routes(PyObject *module, PyObject *args)
{
	const char *source, *destination;
	struct npuq_route_status *list;
	struct handle *group;
	json_t *json;

	if (!PyArg_ParseTuple(args, "O&zz", to_group, &group, &source, &destination) ||
	    raise_if_failed(
		    WITHOUT_GIL(npuq_route_query(group->group, source, destination, &list))))
		return NULL;
	json = routes_json(list);
	npuq_route_status_free(list);
	return from_json(json);
}

static PyObject *open_router(PyObject *module, PyObject *args)
{
	struct npuq_route route = { sizeof(route) };
	struct handle *group, *router = NULL;
	PyObject *own;
	int ret = 0;

	if (PyArg_ParseTuple(args, "O&O", to_group, &group, &own) &&
	    (own == Py_None || read_route(own, &route)))
		router = new_handle(&router_kind, group);
	if (router)
		ret = WITHOUT_GIL(npuq_router_open(group->group, own == Py_None ? NULL : &route,
						   &router->router));
	free_route(&route);
	return router ? handle_or_error(router, ret) : NULL;
}

static PyMethodDef functions[] = {
	{ "bind_route", bind_route, METH_VARARGS },
	{ "unbind_route", unbind_route, METH_VARARGS },
	{ "query_routes", query_routes, METH_VARARGS },
	{ "open_router", open_router, METH_VARARGS },
	{},
};

MODULE_PART(.functions = functions);

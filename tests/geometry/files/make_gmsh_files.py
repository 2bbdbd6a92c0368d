"""Wrote the .msh files of this folder, with Gmsh 4.15. The tests do not need Gmsh."""

import gmsh
import numpy as np


def linear(points):
    return np.reshape(points, (-1, 3)) @ [1, 2, 3]


gmsh.initialize()
geo, mesh = gmsh.model.geo, gmsh.model.mesh
corners = [geo.addPoint(x, y, 0, 2) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]
lines = [geo.addLine(a, b) for a, b in zip(corners, np.roll(corners, -1), strict=True)]
base = geo.addPlaneSurface([geo.addCurveLoop(lines)])
solid = geo.extrude([(2, base)], 0, 0, 2, [1], recombine=True)[1][1]
geo.synchronize()
gmsh.model.addPhysicalGroup(3, [solid], name="steel")
gmsh.model.addPhysicalGroup(3, [solid], name="heated")
gmsh.model.addPhysicalGroup(2, [base], name="floor")
mesh.generate(3)
mesh.setOrder(2)
_, (tags,), (nodes,) = mesh.getElements(3)
at_nodes = linear([mesh.getNode(tag)[0] for tag in nodes]).reshape(len(tags), -1)
views = {"u": ("ElementNodeData", at_nodes), "k": ("ElementData", at_nodes[:, :6].mean(1)[:, None])}
for name, version, binary in (("prisms-2.msh", 2.2, 0), ("prisms-4.msh", 4.1, 1)):
    gmsh.option.setNumber("Mesh.MshFileVersion", version)
    gmsh.option.setNumber("Mesh.Binary", binary)
    gmsh.option.setNumber("PostProcessing.Binary", binary)
    gmsh.option.setNumber("PostProcessing.SaveMesh", 0)
    gmsh.option.setNumber("PostProcessing.SaveInterpolationMatrices", 0)
    gmsh.write(name)
    for field, (kind, values) in views.items():
        view = gmsh.view.add(field)
        gmsh.view.addModelData(view, 0, "", kind, tags, values.tolist())
        gmsh.view.write(view, name, append=True)

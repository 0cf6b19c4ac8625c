"""From points to a graph of nearest neighbours."""

from wmp_torch.inputs.points.knn import Cloud, knn_graph

__all__ = ["Cloud", "knn_graph"]
